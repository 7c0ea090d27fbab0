"""A callback for Hugging Face's `Trainer`."""

import json
import os
from typing import Any, cast

from transformers import TrainerControl, TrainerState, TrainingArguments
from transformers.integrations import integration_utils as stock

from aiotb.format.secrets import masked
from aiotb.integrations.adapting import log_number_or_text, masked_state
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.integrations.summary_writer.core import dated_directory

__all__ = ["TensorBoardCallback"]


class TensorBoardCallback(stock.TensorBoardCallback):
    """Replaces `report_to="tensorboard"`: pass it in the Trainer's `callbacks`.

    It logs to `tb_writer` if given, else to `$TENSORBOARD_LOGGING_DIR` or transformers 4's
    `logging_dir`, else to a dated directory under `<output_dir>/runs`. Each named trial of a search
    gets a directory of its own.
    """

    _SummaryWriter: Any = SummaryWriter

    def __init__(self, tb_writer: SummaryWriter | None = None) -> None:
        # In place of the stock constructor, which refuses to run without tensorboard.
        self.tb_writer = tb_writer
        self.logging_dir = os.path.expanduser(os.environ.get("TENSORBOARD_LOGGING_DIR", "")) or None
        self._chooses_directory = tb_writer is None
        self._training = False

    def __getstate__(self) -> dict[str, Any]:
        return masked_state(vars(self), "logging_dir")

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """Log the training arguments and the model's configuration as texts."""
        if not state.is_world_process_zero:
            return
        self._training = True
        if self._chooses_directory and state.is_hyper_param_search and state.trial_name:
            self._close()
            self.tb_writer = None
            self.logging_dir = os.path.join(_directory_for(args), state.trial_name)
        writer = self._writer(args)
        writer.add_text("args", _masked_json(args.to_json_string()))
        config = getattr(kwargs.get("model"), "config", None)
        if config is not None and hasattr(config, "to_json_string"):
            writer.add_text("model_config", _masked_json(config.to_json_string()))

    def on_log(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        """Log numbers and texts under "train/", "eval/" and "test/"."""
        if state.is_world_process_zero:
            writer = self._writer(args)
            for tag, value in stock.rewrite_logs(logs or {}).items():
                log_number_or_text(writer, tag, value, state.global_step)

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """Flush after an evaluation outside training, since no other hook will follow it."""
        if self.tb_writer is not None and not self._training:
            self.tb_writer.flush()

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        """Write what is left. A later evaluation logs to the same directory."""
        self._training = False
        self._close()

    def _init_summary_writer(self, args: TrainingArguments, log_dir: str | None = None) -> None:
        """Private in the stock class, yet its subclasses call it and override it."""
        self.logging_dir = log_dir or self.logging_dir or _directory_for(args)
        self.tb_writer = self._SummaryWriter(self.logging_dir)

    def _writer(self, args: TrainingArguments) -> SummaryWriter:
        if self.tb_writer is None:
            self._init_summary_writer(args)
        return cast(SummaryWriter, self.tb_writer)

    def _close(self) -> None:
        if self.tb_writer is not None:
            self.tb_writer.close()


def _directory_for(args: TrainingArguments) -> str:
    chosen = getattr(args, "logging_dir", None)
    return chosen or os.path.join(args.output_dir or "", dated_directory())


def _masked_json(text: str) -> str:
    settings = json.loads(text)
    safe = masked(settings)
    return text if safe == settings else json.dumps(safe, indent=2)
