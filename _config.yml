# `probebook build` copies this file, book/ and the executed notebooks into one folder, and
# compiles that. Paths here are relative to book/.
title: Probebook
author: the Probebook authors
copyright: "2026"
only_build_toc_files: true

repository:
  url: "" # with an address here, every page links to it and says how to install from it

execute:
  execute_notebooks: "off" # papermill has already run them
  stderr_output: remove

parse:
  # No linkify or substitutions: they would act on text that comes from the data.
  myst_enable_extensions: [dollarmath]

sphinx:
  config:
    # jupyter-book's own list loads Thebe, which needs the network and raises a script error.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments # unused, but jupyter-book configures it
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_multitoc_numbering
    mathjax_path: mathjax/tex-chtml.js # the build puts it in _static
    mathjax3_config:
      options:
        enableMenu: false # its other renderers are not there
    html_theme_options:
      home_page_in_toc: true
      use_download_button: false # it fails from disk, and each page has a link that does not
      navbar_persistent: [] # the sidebar already has the search box
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    myst_heading_anchors: 2
    smartquotes: false
    html_copy_source: false
    html_show_search_summary: false # summaries are fetched, which file:// forbids
