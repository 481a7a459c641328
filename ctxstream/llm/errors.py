"""How a call to a model fails."""


class SummaryFailed(Exception):
    """Nothing was produced. `reason` quotes neither the conversation nor the provider's reply."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.retry_after = retry_after
