"""An ideal sampler that queues, rounds, fails and bills like a remote one."""

import numpy as np
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.primitives.containers.sampler_pub import SamplerPub


class Job:
    def __init__(self, sampler, number, pubs):
        self.sampler, self.number, self.pubs = sampler, number, pubs
        self.state = "QUEUED"
        self.size = sum(pub.size * pub.shots for pub in pubs)

    def job_id(self):
        return f"job-{self.number}"

    def result(self):
        self.sampler.events.append(("wait", self.number))
        if self.state in ("ERROR", "CANCELLED"):
            raise RuntimeError(f"the job is in the state {self.state}")
        if self.number in self.sampler.faults:
            self.state, error = self.sampler.faults.pop(self.number)
            raise error
        self.state = "DONE"
        return self.sampler.inner.run(self.pubs).result()

    def running(self):
        return self.state == "RUNNING"

    def in_final_state(self):
        return self.state in ("DONE", "ERROR", "CANCELLED")

    def cancel(self):
        self.state = "CANCELLED"


class MockSampler(BaseSamplerV2):
    """`faults` gives, by a job's number, its state and its error when it is first waited for."""

    def __init__(self, faults=(), *, batch=1, most=np.inf, queue=np.inf, backend=None):
        self.faults, self.batch, self.most, self.queue = dict(faults), batch, most, queue
        self.backend = backend
        self.inner = StatevectorSampler(seed=np.random.default_rng(0))
        self.jobs, self.events = [], []

    def run(self, pubs, *, shots=None):
        shots = -(-shots // self.batch) * self.batch
        job = Job(self, len(self.jobs), [SamplerPub.coerce(pub, shots) for pub in pubs])
        if job.size > self.most:
            raise ValueError("too many executions")
        if sum(each.state == "QUEUED" for each in self.jobs) >= self.queue:
            raise ConnectionError("the queue is full")
        self.jobs.append(job)
        self.events.append(("submit", job.number))
        return job

    @property
    def bill(self):
        return sum(job.size for job in self.jobs if job.state == "DONE")
