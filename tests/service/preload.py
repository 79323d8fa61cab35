"""What the fork server loads once, for every process that it starts."""

import gc

import tickpaper.cli
import tickpaper.replay.verify
import tickpaper.service.daemon
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.service.start import load_kernels
from tickpaper_strategies.online_softmax import OnlineSoftmax

load_kernels()
OnlineSoftmax(OnlineSoftmax.Params(), TRIAL_INSTRUMENT)
tickpaper.storage.versions.versions()
gc.freeze()
