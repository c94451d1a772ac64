class Error(Exception):
    """The one exception that whyidle raises: a line that says what failed, then the remedy.

    `code` is "usage", "io", "bad_input", "no_gpu_work" or "unavailable".
    """

    __module__ = "whyidle"

    def __init__(self, message: str, code: str = "usage") -> None:
        super().__init__(message)
        self.code = code
