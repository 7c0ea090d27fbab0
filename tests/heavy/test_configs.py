"""The configs of real libraries, as hparams."""

import dataclasses
import inspect
import json

import attrs
import lightning
import pydantic
import pytest
import stable_baselines3
import transformers
from omegaconf import OmegaConf

import aiotb
from aiotb.settings.configs import snapshot


class Optimizer(pydantic.BaseModel):
    lr: float = 0.5
    token: pydantic.SecretStr = pydantic.SecretStr("hidden")


@attrs.define
class Job:
    optimizer: object
    steps: int = attrs.field(init=False)


WRITTEN = {"lr": 0.5, "todo": "???", "out": "${hydra:run.dir}", "net": {"rates": ["${lr}", "???"]}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (Job(Optimizer()), {"optimizer": {"lr": 0.5, "token": "***"}}),
        (OmegaConf.create(WRITTEN), WRITTEN | {"net": {"rates": [0.5, "???"]}}),
        (Job(OmegaConf.create({"lr": "${nowhere}"})), {"optimizer": {"lr": "${nowhere}"}}),
    ],
)
def test_a_config_is_stored_as_far_as_it_is_known(tmp_path, config, expected):
    aiotb.SyncLogger(tmp_path, hparams=config).close()
    assert aiotb.read(tmp_path).hparams == expected


def test_a_trial_takes_an_unresolved_config(tmp_path):
    with aiotb.SummaryWriter(tmp_path) as writer:
        writer.add_hparams(OmegaConf.create(WRITTEN), {}, run_name=".")
    flat = {"lr": 0.5, "todo": "???", "out": "${hydra:run.dir}", "net/rates": "[0.5, '???']"}
    assert aiotb.read(tmp_path).hparams == flat


def defaults_of(call):
    parameters = inspect.signature(call).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


REAL_CONFIGS = {
    "trainer": lambda: transformers.Seq2SeqTrainingArguments("out", use_cpu=True),
    "generation": lambda: transformers.GenerationConfig(eos_token_id=[1, 2], max_new_tokens=9),
    "llama": transformers.LlamaConfig,
    "whisper": transformers.WhisperConfig,
    "tokenizer": lambda: defaults_of(transformers.BertTokenizer.__init__),
    "lightning": lambda: defaults_of(lightning.Trainer.__init__),
    "ppo": lambda: defaults_of(stable_baselines3.PPO.__init__),
}


@pytest.mark.parametrize("name", REAL_CONFIGS)
def test_a_trainers_defaults_lose_nothing_to_masking(tmp_path, name):
    config = REAL_CONFIGS[name]()
    aiotb.SyncLogger(tmp_path, hparams=config).close()
    stored = aiotb.read(tmp_path).hparams
    assert len(stored) > 4
    assert stored == snapshot(config)


def test_the_trainers_tokens_go_and_nothing_else_does(tmp_path):
    @dataclasses.dataclass
    class Arguments(transformers.TrainingArguments):
        wandb_key: str = "made-up-one"
        reward_url: str = "https://me:made-up-two@judge/v1"

    arguments = Arguments("out", use_cpu=True, hub_token="made-up-three")
    aiotb.SyncLogger(tmp_path, hparams=arguments).close()
    masks = {"wandb_key": "***", "reward_url": "https://***@judge/v1", "hub_token": "***"}
    stored = aiotb.read(tmp_path).hparams
    assert stored == snapshot(arguments) | masks
    assert "made-up" not in json.dumps(stored, default=str)
