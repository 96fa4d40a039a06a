"""The kinds of panel, and the frame that the dashboards share."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from cachemeter.otel.metrics import CALLS
from cachemeter.serve.metrics import FLEET_NAMES

from .figures import SERVE, WORKERS, Figures
from .sources import Window, as_job, fleet_selector, selector, uses_fleet

RATE, DOLLARS, COUNT, TOKENS = "percentunit", "currencyUSD", "locale", "short"
UNMEASURED = "unmeasured"
NONE_OR_UNMEASURED = "none, or unmeasured"
NO_CALLS = "no calls"
UNPRICED = "The dollar figures leave out unpriced calls: those unmeasured, failed, or with no known price."

_TAG = "cachemeter"
_SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
_FILTERS = {"service": "job", "provider": "provider", "model": "model", "site": "site"}
_MATCHERS = tuple(f'{label}=~"${variable}"' for variable, label in _FILTERS.items())
_CHART_POINTS = 120

_RANGE = Window("$__range")
_DAY = Window("1d", start="", end="-1d")  # Looks forward from midnight, so that today has a bar too.

RANGE = Figures(_RANGE, uses_fleet(_RANGE, _MATCHERS), matchers=_MATCHERS)
STEP = Figures(Window("$__interval"), uses_fleet(Window("$__range", at=" @ end()"), _MATCHERS), matchers=_MATCHERS)
DAY = Figures(_DAY, uses_fleet(_DAY, _MATCHERS), matchers=_MATCHERS)

P = TypeVar("P", stat.Panel, bargauge.Panel, timeseries.Panel, table.Panel)


class Query(NamedTuple):
    name: str
    expression: str
    unit: str = COUNT


def _panel(builder: P, title: str, about: str, size: tuple[int, int], empty: str) -> P:
    width, height = size
    return builder.title(title).description(about).datasource(_SOURCE).span(width).height(height).no_value(empty)


def _target(query: Query, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref).expr(query.expression).legend_format(query.name).datasource(_SOURCE)


def _settings(values: dict[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]


def _color(mode: model.FieldColorModeId) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(mode)


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(query: Query, about: str, *, width: int, empty: str = UNMEASURED) -> stat.Panel:
    """One query to a panel: beside another that has a value, one with none would vanish."""
    return (
        _panel(stat.Panel(), query.name, about, (width, 4), empty)
        .with_target(_target(query).instant())
        .unit(query.unit)
        .reduce_options(_latest())
        .graph_mode(style.BigValueGraphMode.NONE)
        .color_mode(style.BigValueColorMode.NONE)
    )


def headline(title: str, expression: str, unit: str, about: str, *, width: int) -> stat.Panel:
    """One figure or the two ends of a range, each under the words in its label `reading`."""
    return (
        figure(Query("{{reading}}", expression, unit), about, width=width)
        .title(title)
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
    )


def bars(title: str, about: str, label: str, query: Query, *, width: int, empty: str = UNMEASURED) -> bargauge.Panel:
    return (
        _panel(bargauge.Panel(), title, about, (width, 8), empty)
        .with_target(_target(query).instant())
        .unit(query.unit)
        .min(0)
        .display_name(f"${{__field.labels.{label}}}")  # or a lone bar has no name
        .reduce_options(_latest())
        .orientation(style.VizOrientation.HORIZONTAL)
        .display_mode(style.BarGaugeDisplayMode.BASIC)
        .color_scheme(_color(model.FieldColorModeId.PALETTE_CLASSIC))
    )


def lines(title: str, about: str, *queries: Query, width: int, empty: str = UNMEASURED) -> timeseries.Panel:
    """Queries in another unit than the first go on the right axis, as dashed lines."""
    unit = queries[0].unit
    panel = (
        _panel(timeseries.Panel(), title, about, (width, 8), empty)
        .unit(unit)
        .interval("1m")
        .max_data_points(_CHART_POINTS)
        .axis_soft_min(0)
        .line_width(2)
        .show_points(style.VisibilityMode.ALWAYS)  # a short script is a single point
        .point_size(4)
        .color_scheme(_color(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    )
    for ref, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(_target(query, ref).range())
        if query.unit != unit:
            aside = {
                "unit": query.unit,
                "color": {"mode": "fixed", "fixedColor": "gray"},
                "custom.axisPlacement": "right",
                "custom.drawStyle": "line",
                "custom.fillOpacity": 0,
                "custom.lineStyle": {"fill": "dash", "dash": [6, 6]},
                "custom.stacking": {"mode": "none"},
            }
            panel.override_by_query(ref, _settings(aside))
    return panel.axis_soft_max(1) if unit == RATE else panel


def stacks(title: str, about: str, *queries: Query, width: int, empty: str = UNMEASURED) -> timeseries.Panel:
    return (
        lines(title, about, *queries, width=width, empty=empty)
        .draw_style(style.GraphDrawStyle.BARS)
        .fill_opacity(70)
        .line_width(1)
        .show_points(style.VisibilityMode.AUTO)
        .stacking(common.StackingConfig().mode(style.StackingMode.NORMAL))
    )


def rows(
    title: str,
    about: str,
    labels: Sequence[str],
    *columns: Query,
    for_links: Sequence[str] = (),
    width: int = 24,
    empty: str = UNMEASURED,
) -> table.Panel:
    """A row for each group of `labels`, ranked by the first column. Other labels are hidden."""
    panel = _panel(table.Panel(), title, about, (width, 9), empty)
    for ref, column in zip(ascii_uppercase, columns, strict=False):
        panel.with_target(_target(column, ref).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(f"Value #{ref}", _settings({"displayName": column.name, "unit": column.unit}))
    shown = [*labels, *(f"Value #{ref}" for ref in ascii_uppercase[: len(columns)]), *for_links]
    for label in for_links:  # Grafana 12 renamed the setting
        panel.override_by_name(label, _settings({"custom.hidden": True, "custom.hideFrom.viz": True}))
    return (
        panel.with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("filterFieldsByName", options={"include": {"names": shown}}))
        .with_transformation(
            model.DataTransformerConfig("organize", options={"indexByName": {name: i for i, name in enumerate(shown)}})
        )
        .sort_by([common.TableSortByFieldState().display_name(columns[0].name).desc(True)])
    )


def linked(panel: table.Panel, label: str, title: str, url: str) -> table.Panel:
    return panel.override_by_name(label, _settings({"links": [{"title": title, "url": url, "targetBlank": True}]}))


def _counted_by() -> stat.Panel:
    about = (
        f"Where each service's figures come from, and its calls. {SERVE} compares each call with every worker's, and "
        f"is used when it saw this time range's calls. Otherwise {WORKERS} compares only its own, and finds less."
    )
    query = Query("{{job}}: {{counted_by}}", RANGE.per("job").calls_by_source())
    return (
        figure(query, about, width=24, empty=NO_CALLS)
        .title("Counted by")
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
        .height(3)
    )


def _values(label: str, matchers: tuple[str, ...]) -> str:
    """`label_values` takes one selector, and a service that is not in Python has only the fleet's series."""
    of_fleet = as_job(_RANGE.last(fleet_selector(FLEET_NAMES[CALLS], matchers)))
    return f"query_result(group by ({label}) ({_RANGE.last(selector(CALLS, matchers))} or {of_fleet}))"


def board(name: str, title: str, about: str, panels: Sequence[Any]) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("cachemeter").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    others.build().placement = None  # type: ignore[assignment]  # the default hides them in a menu
    built = (
        dashboard.Dashboard(f"cachemeter: {title}")
        .uid(f"cachemeter-{name}")
        .description(about)
        .tags([_TAG])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for position, (variable, label) in enumerate(_FILTERS.items()):
        built.with_variable(
            dashboard.QueryVariable(variable)
            .label(variable.capitalize())
            .datasource(_SOURCE)
            .query(_values(label, _MATCHERS[:position]))
            .regex(f'/{label}="(.*)"}}/')
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(model.VariableSort.ALPHABETICAL_ASC)
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(model.VariableOption(selected=True, text="All", value="$__all"))
        )
    for number, panel in enumerate([_counted_by(), *panels], 1):
        built.with_panel(panel.id(number))
    return built
