from probebook.chapter import Chapter

__all__ = ["Chapter"]
