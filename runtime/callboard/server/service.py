"""The state that all API routes share."""

from dataclasses import dataclass, field

import trio

from callboard_actors.protocol.specs import Resolution, Resolve

from ..client.options import RunOptions, job_options, resolve_request, setup_of
from ..client.runtime import Runtime
from ..journal.records import Setup
from ..plugins.resolution.loader import Loader
from ..plugins.resolution.lookup import Library
from .mailbox_stats import MailboxStats


@dataclass
class Service:
    """The server's runtime, default options and plugin loader, which every route receives."""

    runtime: Runtime
    defaults: RunOptions
    """The options that the server was started with. A request can override each one."""
    folders: tuple[str, ...]
    loader: Loader
    mailbox_stats: MailboxStats
    _loading: trio.Lock = field(default_factory=trio.Lock)

    def options(self, given: RunOptions) -> RunOptions:
        """Return the default options, overridden by those that are `given`."""
        return self.defaults | given

    async def request_for(self, given: RunOptions) -> Resolve:
        return (await self.setup_for(given)).resolve

    async def setup_for(self, given: RunOptions) -> Setup:
        options = self.options(given)
        return await setup_of(self.runtime, options, await job_options(self.runtime, options))

    async def resolution(self, request: Resolve) -> Resolution:
        """Resolve an agent and its plugins. Raises `ResolutionError`."""
        return await resolve_request(self.runtime, request, self.folders)

    async def library(self) -> Library:
        """Load the available marketplaces. Only one load runs at a time."""
        async with self._loading:
            return await self.loader.library(self.folders)
