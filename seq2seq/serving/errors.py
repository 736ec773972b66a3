"""The error that a client is answered with."""

from http import HTTPStatus


class RequestError(Exception):
    """Its message goes to the client alone, and never into the log."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status
