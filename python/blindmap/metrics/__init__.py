"""What a selector keeps at a fixed rate, with 95% intervals that include the threshold's own noise.

| Question                                           | Call                             |
|----------------------------------------------------|----------------------------------|
| How much of a class is kept at rate alpha?         | `retention`                      |
| Is the class ranked above the reference at all?    | `auc`                            |
| Does it matter which class is called ordinary?     | `directional_gap`                |
| What did quantization or distillation change?      | `drift`                          |
| And in the ordering as a whole?                    | `auc_change`, `rank_correlation` |
| Do two selectors miss the same events?             | `overlap`                        |
| Is a second selector worth half of the rate?       | `second_selector`                |
| What holds over several trainings?                 | `across_seeds`                   |
| How many background events does a rate need?       | `events_needed`                  |
| All of these, for a table of scores                | `analyse`                        |

A measured quantity is an `Estimate`: a float that carries its interval as `.ci`.
"""

from blindmap.labels import Labels
from blindmap.metrics.analysis import analyse
from blindmap.metrics.detection import Gap, Retention, directional_gap, retention
from blindmap.metrics.estimate import Estimate, across_seeds, binomial_interval, difference
from blindmap.metrics.gate import drift_breaches
from blindmap.metrics.paired import Drift, Overlap, SecondSelector, drift, overlap, second_selector
from blindmap.metrics.ranking import Auc, auc, auc_change, rank_correlation
from blindmap.metrics.rates import alpha_for_rate, events_needed
from blindmap.metrics.results import Analysis

__all__ = [
    "Analysis",
    "Auc",
    "Drift",
    "Estimate",
    "Gap",
    "Labels",
    "Overlap",
    "Retention",
    "SecondSelector",
    "across_seeds",
    "alpha_for_rate",
    "analyse",
    "auc",
    "auc_change",
    "binomial_interval",
    "difference",
    "directional_gap",
    "drift",
    "drift_breaches",
    "events_needed",
    "overlap",
    "rank_correlation",
    "retention",
    "second_selector",
]
