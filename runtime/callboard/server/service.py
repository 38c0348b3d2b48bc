"""What every endpoint works with."""

from dataclasses import dataclass, field

import trio

from callboard_actors.protocol.specs import Resolution, Resolve

from ..client.options import RunOptions, job_options, resolved, setup_of
from ..client.runtime import Runtime
from ..journal.records import Setup
from ..plugins.resolution.loader import Loader
from ..plugins.resolution.lookup import Library
from .mailbox_stats import MailboxStats


@dataclass
class Service:
    runtime: Runtime
    defaults: RunOptions
    """The options that the server was started with, for requests that name none."""
    folders: tuple[str, ...]
    loader: Loader
    backlogs: MailboxStats
    _loading: trio.Lock = field(default_factory=trio.Lock)

    def options(self, given: RunOptions) -> RunOptions:
        """The defaults, with each option that is `given` in its default's place."""
        return self.defaults | given

    async def request_for(self, given: RunOptions) -> Resolve:
        return (await self.setup_for(given)).resolve

    async def setup_for(self, given: RunOptions) -> Setup:
        options = self.options(given)
        return await setup_of(self.runtime, options, await job_options(self.runtime, options))

    async def resolution(self, request: Resolve) -> Resolution:
        """Raises `ResolutionError`."""
        return await resolved(self.runtime, request, self.folders)

    async def library(self) -> Library:
        async with self._loading:
            return await self.loader.library(self.folders)
