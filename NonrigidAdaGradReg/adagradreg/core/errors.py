"""The errors that the package raises on purpose."""


class AdaGradRegError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(AdaGradRegError, ValueError):
    """A file, image, landmark list or setting cannot be used."""


class RegistrationError(AdaGradRegError, RuntimeError):
    """The inputs were accepted, but no usable result came of them."""


class Cancelled(AdaGradRegError):
    """The `cancel` callback asked for the run to end."""
