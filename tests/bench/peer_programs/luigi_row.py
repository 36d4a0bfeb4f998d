"""Luigi: `luigi.build` with the local scheduler and one worker. What is done is kept only in memory."""

import luigi
from work import STEPS, run_step

done = set()


class Step(luigi.Task):
    number = luigi.IntParameter()

    def requires(self):
        return [Step(self.number - 1)] if self.number else []

    def complete(self):
        return self.number in done

    def run(self):
        run_step(self.number)
        done.add(self.number)


luigi.build([Step(STEPS - 1)], local_scheduler=True, log_level="WARNING")
