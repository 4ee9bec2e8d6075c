"""Models of the transformers library, which is imported only to load one."""

from pathlib import Path
from typing import Any, cast

from torch import nn

from rankcore._util.extras import require

MEND = "pass a factory that loads it, such as lambda: AutoModelForCausalLM.from_pretrained(path)"


def pretrained_in(model: nn.Module) -> Any:
    """The transformers model that this is, or that it wraps for compiling, parallelism or adapters. Otherwise None."""
    if hasattr(type(model), "can_generate"):
        return model
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return pretrained_in(model.module)
    wrapper: Any = model
    if hasattr(type(model), "get_base_model"):
        return pretrained_in(wrapper.get_base_model())
    return pretrained_in(wrapper._orig_mod) if hasattr(model, "_orig_mod") else None


def check_folder(folder: Path) -> None:
    if not (folder / "config.json").is_file():
        raise ValueError(f"{folder} has no config.json, so it is not a whole model from save_pretrained: {MEND}")
    require("transformers", extra="transformers")


def load_folder(folder: Path) -> nn.Module:
    """Nothing is downloaded, and no code from the folder is run."""
    transformers = require("transformers", extra="transformers")
    logging = transformers.utils.logging
    showed_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        name = next(iter(config.architectures or ()), "")
        kind: Any = getattr(transformers, name, None)
        if transformers.PreTrainedModel not in getattr(kind, "__mro__", ()):
            raise ValueError(f"its architecture {name!r} is not one that transformers has: {MEND}")
        model, report = kind.from_pretrained(folder, config=config, local_files_only=True, output_loading_info=True)
    except MemoryError:
        raise
    except Exception as error:  # Each of the libraries behind the call has errors of its own.
        raise ValueError(f"{folder}: {error}") from error
    finally:
        if showed_bars:
            logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{folder} lacks {missing[0]!r}, which would get random weights: save the whole model")
    return cast(nn.Module, model)
