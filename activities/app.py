"""Name this with `--app activities.app:swarm`, on `run` or on `worker`."""

from activities.claims import check_letter, pay_claim
from activities.filing import file_memo
from activities.ratios import compute_ratios
from smythe_temporal import Swarm

swarm = Swarm(activities=[compute_ratios, file_memo, check_letter, pay_claim])
