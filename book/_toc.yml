format: jb-book
root: index
parts:
  - caption: Start here
    chapters:
      - file: notebooks/00_first_probe
  - caption: "Token saliency: Mohebbi et al. 2021"
    numbered: 1
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_probes
      - file: notebooks/03_sentence_length
      - file: notebooks/04_tense_and_number
      - file: notebooks/05_word_order
      - file: notebooks/06_attention_norms
      - file: notebooks/07_clause_order
      - file: notebooks/08_control
  - caption: "GridLoc: Niu et al. 2022"
    numbered: 1
    chapters:
      - file: notebooks/09_best_layers
      - file: notebooks/10_scalar_mix
      - file: notebooks/11_gridloc
      - file: notebooks/12_variance
      - file: notebooks/13_token_positions
      - file: notebooks/14_tree_depth
  - caption: Your own data
    numbered: 1
    chapters:
      - file: notebooks/15_own_data
  - caption: What neither paper asked
    numbered: 1
    chapters:
      - file: notebooks/16_model_or_probe
      - file: notebooks/17_agreement
      - file: notebooks/18_other_models
  - caption: Spans, interventions and chats
    numbered: 1
    chapters:
      - file: notebooks/19_spans
      - file: notebooks/20_intervention
      - file: notebooks/21_unseen_text
  - caption: GridLoc at the paper's size
    numbered: 1
    chapters:
      - file: notebooks/22_gridloc_at_size
  # A notebook that is not listed above appears before these last two parts.
  - caption: Conclusions
    chapters:
      - file: conclusion
      - file: answers
      - file: verdicts
      - file: figures
      - file: disagreements
      - file: tasks
  - caption: Manual
    chapters:
      - file: manual/running
      - file: manual/study
      - file: manual/tables
      - file: manual/spans
      - file: manual/pairs
      - file: manual/steering
      - file: manual/data
      - file: manual/models
      - file: manual/scale
      - file: manual/editing
      - file: manual/library
      - file: manual/performance
      - file: manual/options
      - file: manual/calls
      - file: glossary
      - file: references
