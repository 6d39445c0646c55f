"""Run a plug-in in a process that has imported torch: `python beside_torch.py PLUGIN`."""

import sys

import torch
from infer import infer

print(torch.from_numpy(infer(sys.argv[1]))[0, 0, -1, -1])
