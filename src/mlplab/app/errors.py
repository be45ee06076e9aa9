"""Hydra's and OmegaConf's errors, as messages that name the override at fault."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException
from yaml import YAMLError

from mlplab.config.section import no_such_key
from mlplab.errors import InputError


@contextmanager
def as_input_errors(overrides: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(_explain(error, overrides)) from None


def _explain(error: Exception, overrides: Sequence[str]) -> str:
    cause = error.__cause__
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.parent_node is not None:
        line = next((o for o in overrides if o.startswith(str(cause.full_key))), cause.full_key)
        known = [key for key in cause.parent_node if key != "hydra"]
        return f"{line}: {no_such_key(known)}"
    if isinstance(error, OverrideParseException) and "while evaluating" not in str(error):
        key, equals, _ = error.override.partition("=")
        if not equals:
            return f"{key}: an override is written key=value, with no spaces outside quotes"
        return (
            f"{error.override}: Hydra cannot read this. Close every bracket and quote, and put "
            f"""text with accents or punctuation in quotes of its own: "{key}='Größe (cm)'"."""
        )
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={choice}: no such option; choose from {', '.join(error.options)}"
    return re.split(r"\n+Config search path:", str(error))[0].strip()
