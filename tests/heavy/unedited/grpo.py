"""TRL's GRPOTrainer on a tiny model, for 8 steps. It knows nothing of aiotb.

With no checkpoint to resume from, it is killed in step 6, two steps after its last checkpoint.
Each step's reward is set, and the first launch has one that would be the best of all.
"""

import os
import signal
import time

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed
from trl import GRPOConfig, GRPOTrainer

WORDS = ["<pad>", "<end>", "one", "two", "plus", "is"]
is_resumed = os.path.exists("out/checkpoint-3")
rewards = [1, 2, 3, 4, 5, 8, 7, 6] if is_resumed else [1, 2, 3, 99, 99]


def reward(completions, trainer_state, **_):
    if trainer_state.global_step == len(rewards):
        time.sleep(1)  # longer than any logger keeps a point to itself
        os.kill(os.getpid(), signal.SIGKILL)
    mean = rewards[trainer_state.global_step]
    return [mean + (-1) ** number for number in range(len(completions))]


set_seed(0)
words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<pad>"))
words.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<end>")
sizes = {"vocab_size": len(WORDS), "n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 16}
model = GPT2LMHeadModel(GPT2Config(bos_token_id=1, eos_token_id=1, pad_token_id=0, **sizes))
arguments = GRPOConfig(
    "out",
    run_name="grpo",
    report_to="wandb",
    hub_token="hf_" + "a1B2" * 9,
    use_cpu=True,
    bf16=False,
    max_steps=8,
    save_steps=3,
    logging_steps=1,
    log_completions=True,
    per_device_train_batch_size=2,
    num_generations=2,
    max_completion_length=3,
)
prompts = Dataset.from_dict({"prompt": ["one plus one is"] * 8})
trainer = GRPOTrainer(model, reward, arguments, prompts, processing_class=tokenizer)
trainer.train(resume_from_checkpoint=is_resumed)
