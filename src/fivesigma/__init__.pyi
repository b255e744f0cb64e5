from .errors import InputError as InputError
from .errors import UntrustedResultError as UntrustedResultError
from .io import load as load
from .model import Model as Model
from .version import __version__ as __version__
