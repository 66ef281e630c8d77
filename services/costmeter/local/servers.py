"""Postgres and Kafka together, in one folder."""

import signal
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Self

from costmeter.local.kafka import Kafka, java
from costmeter.local.postgres import Postgres, postgres_programs


def fetch() -> None:
    """Fill the cache, and start nothing."""
    postgres_programs()
    java("kafka.Kafka")


class Servers:
    """Making one fetches whatever the cache lacks. Entering it starts both servers, side by side."""

    def __init__(
        self,
        folder: Path,
        *,
        postgres_config: Mapping[str, object] = {},
        kafka_config: Mapping[str, object] = {},
    ) -> None:
        self.postgres = Postgres(folder, config=postgres_config)
        self.kafka = Kafka(folder, config=kafka_config)

    @property
    def env(self) -> dict[str, str]:
        return {
            "COSTMETER_KAFKA_BOOTSTRAP": self.kafka.bootstrap,
            "COSTMETER_DATABASE_URL": self.postgres.url,
        }

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Postgres is up inside the block, and Kafka, which takes longer, once it ends."""
        try:
            with ThreadPoolExecutor(1) as pool:
                kafka_started = pool.submit(self.kafka.start)
                try:
                    self.postgres.start()
                    yield
                    kafka_started.result()
                finally:
                    self._cut_short(kafka_started)
        except BaseException:
            self.stop()
            raise

    def _cut_short(self, kafka_started: Future[None]) -> None:
        """Ctrl-C or a failure need not wait for a broker that is still starting: it has taken no events."""
        while not kafka_started.done():
            self.kafka.process.send_signal(signal.SIGKILL)
            wait([kafka_started], timeout=0.05)

    def __enter__(self) -> Self:
        with self.starting():
            return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.stop()

    def stop(self) -> None:
        self.kafka.process.ask_to_stop()
        self.postgres.stop()
        self.kafka.stop()
