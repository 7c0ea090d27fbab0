"""A bandit, tracked in the manner of CleanRL's programs. It knows nothing of aiotb.

The return peaks at step 600 with the rate 0.01. The rate 0.1 ends higher, but never gets as high.
"""

import argparse
import time

from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--track", action="store_true")
parser.add_argument("--seed", type=int)
parser.add_argument("--learning-rate", type=float)
args = parser.parse_args()

run_name = f"Bandit-v0__ppo__{args.seed}__{time.time_ns()}"
if args.track:
    import wandb

    options = {"sync_tensorboard": True, "monitor_gym": True, "save_code": True}
    wandb.init(project="cleanRL", entity=None, config=vars(args), name=run_name, **options)
writer = SummaryWriter(f"runs/{run_name}")
writer.add_text("hyperparameters", "\n".join(f"|{k}|{v}|" for k, v in vars(args).items()))

returns = {0.01: [10, 50, 90, 60, 40], 0.1: [10, 20, 40, 60, 70]}[args.learning_rate]
for global_step, value in zip(range(200, 1001, 200), returns, strict=True):
    writer.add_scalar("charts/episodic_return", value + args.seed, global_step)
    writer.add_scalar("losses/value_loss", 1 / global_step, global_step)
with open(f"runs/{run_name}/ppo.model", "w") as file:  # the writer has made this folder
    file.write("weights")
writer.close()
