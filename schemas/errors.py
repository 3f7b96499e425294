"""The errors that users are meant to read."""


class InputError(ValueError):
    """Something a user wrote cannot be used. The message names the object, the cause and the cure."""
