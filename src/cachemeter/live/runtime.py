"""The one instrumented state of this process: `instrument()` makes it and `uninstrument()` ends it."""

import os
import threading
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import trace
from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.resources import OTELResourceDetector

from .. import internals
from ..catalog import price_list
from ..catalog.pricing import Price
from ..guard import report_fault
from ..model.capability import Capability
from ..model.labels import clean, service_of
from ..otel import interruptions
from ..otel.flushing import Listener
from ..otel.providers import Providers
from ..replay.keys import fleet_key
from . import handoffs, patching, stopping
from .feed import Feed
from .holding import Holds
from .lock import STATE
from .options import (
    RUN_DIFF_VARIABLE,
    Caching,
    Options,
    caching_mode,
    forget_relative_folder,
    hold_seconds,
    is_temporary,
    record_folders,
    with_options,
)
from .recorder import CacheRecorder
from .refusals import Refusals
from .strategy import Strategy


class _RuntimeRecorder(CacheRecorder):
    _loads_prices_when_made = False  # A process that patches no SDK and joins no provider never needs them.


class Runtime:
    def __init__(self, options: Options) -> None:
        self.recorder: CacheRecorder = _RuntimeRecorder()
        self.feed = self.recorder.feed = Feed(self._name_service)
        if stderr_of_the_run := os.environ.get(RUN_DIFF_VARIABLE):
            from .diffs import DiffPrinter  # no other process keeps prompt text, or pays for this import

            self.feed.watchers.append(DiffPrinter(stderr_of_the_run))
        # They go by id, since Logfire's is unhashable.
        self._joined: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self.refusals, self.holds = Refusals(), Holds(self.feed)
        self.options = options
        self.providers = Providers(options.tracer_provider, options.meter_provider, self._add_recorder, stopping.wake)
        self.configure(options)

    def configure(self, options: Options) -> None:
        earlier = self.options
        if (options.tracer_provider, options.meter_provider) != (earlier.tracer_provider, earlier.meter_provider):
            stopping.close(self.providers)
            self.providers = Providers(
                options.tracer_provider, options.meter_provider, self._add_recorder, stopping.wake
            )
        self.options, self.hold_seconds = options, hold_seconds(options)
        self.recorder.configure(options)
        self.recorder.providers = self.providers
        self.providers.prepare()
        stopping.watch(self.providers)
        self._open_record_folders()
        self._start_sending_records()

    def _open_record_folders(self) -> None:
        folders, open_now = record_folders(self.options), {writer.folder: writer for writer in self.feed.writers}
        if folders:
            from ..replay.writer import RecordWriter  # Only a process that records pays for this import.

            self.feed.writers = [open_now.get(each) or RecordWriter(each, is_temporary(each)) for each in folders]

    def _start_sending_records(self) -> None:
        key = fleet_key()
        if key and self.providers.prepare_events():
            from ..replay.sender import RecordSender

            self.feed.sender = self.feed.sender or RecordSender(key, self._send_record)

    def _send_record(self, line: str) -> None:
        """The application's log processors must not run under the state lock."""
        STATE.defer(partial(self.providers.emit, line))

    def _name_service(self) -> tuple[str | None, str | None]:
        """The service and its release, as the application's tracer provider or else the environment names them."""
        provider = self.options.tracer_provider or trace.get_tracer_provider()
        own = getattr(getattr(provider, "resource", None), "attributes", {})
        named = {**OTELResourceDetector().detect().attributes, **own}
        release = named.get("service.version")
        return service_of(named), clean(str(release)) if release else None

    def _add_recorder(self, provider: Any) -> None:
        if id(provider) not in self._joined and hasattr(provider, "add_span_processor"):
            price_list.load()
            self._joined[id(provider)] = provider
            provider.add_span_processor(Listener(self.recorder))


current: Runtime | None = None
_changing = threading.RLock()


def _renew_lock() -> None:
    """The thread that held it at the fork does not exist in the child."""
    global _changing
    _changing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def _after_provider_is_set(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Join at once, not at the first patched call, or spans that open before that call would be missed."""
    result = wrapped(*args, **kwargs)
    try:
        if current:
            current.providers.join_application()
    except Exception as error:
        report_fault("joining the application's tracer provider", error)
    return result


def instrument(
    *,
    caching: Caching | None = None,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    prices: Mapping[str, Price] | None = None,
    aliases: Mapping[str, str] | None = None,
    capabilities: Mapping[str, Capability] | None = None,
    strategy: Strategy | None = None,
    long_lifetime: bool | None = None,
    hold_fan_out: float | None = None,
    skip_modules: Iterable[str] | None = None,
    record: str | os.PathLike[str] | None = None,
    **unknown: object,
) -> CacheRecorder:
    """Patch the provider SDKs, those imported later too, and return the recorder.

    A second call returns the same recorder and changes only the options that it names.

    Args:
        caching: `"observe"` (the default) changes no request, `"apply"` adds cache markers, `"off"` only meters.
        tracer_provider: Where spans go, instead of the global provider.
        meter_provider: Where metrics go, instead of the global provider.
        prices: By model name. They win over the bundled list.
        aliases: The real model behind a deployment name or an inference profile's ARN.
        capabilities: By model name, for models or hosts that cachemeter does not know.
        strategy: Chooses markers and reads usage in place of the built-in strategies.
        long_lifetime: Lets learned placement use the long lifetime where it pays.
        hold_fan_out: With `"apply"`, the most seconds that a call waits for another that is writing its prefix.
        skip_modules: The application's own LLM wrappers, which are then not taken for call sites.
        record: A folder to append this process's records to, for `cachemeter report`.
    """
    global current
    with _changing:
        options = with_options(
            current.options if current else Options(),
            caching=caching,
            tracer_provider=tracer_provider,
            meter_provider=meter_provider,
            prices=prices,
            aliases=aliases,
            capabilities=capabilities,
            strategy=strategy,
            long_lifetime=long_lifetime,
            hold_fan_out=hold_fan_out,
            skip_modules=skip_modules,
            record=record,
            **unknown,
        )
        caching_mode(options.caching, None)  # A bad variable is reported now, not at the first call.
        handoffs.note_application()
        if current:
            current.configure(options)
        else:
            current = Runtime(options)
            patching.wrap(trace, internals.tracer_provider_setter(), _after_provider_is_set)
            interruptions.start()
            handoffs.start(current.recorder.sites)
            patching.patch_all(on_patched=price_list.load)
        return current.recorder


def uninstrument() -> None:
    """Restore the SDKs, flush private export, and forget what was learned. The recorder keeps its report."""
    global current
    with _changing:
        ended, current = current, None
        handoffs.stop()
        interruptions.stop()
        forget_relative_folder()
        patching.unpatch_all()
        if ended:
            ended.holds.close()
            # This ends the streams that are still open, so the recorder must still listen.
            stopping.close(ended.providers)
            stopping.unwatch()
            ended.recorder.feed = None
            ended.recorder.shutdown()
