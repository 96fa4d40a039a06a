"""For each threshold: values that are badly wrong, in each direction that does harm, and the test that notices."""

from typing import NamedTuple

from cachemeter.wires import cutting


class Mutation(NamedTuple):
    name: str
    value: object
    test: str
    module: str = "engine.tuning"


def _tests_in(path: str):
    return lambda name: f"{path}::test_{name}"


gate = _tests_in("tests/thresholds/test_gate.py")
gate_rules = _tests_in("tests/planning/test_gate.py")
placement = _tests_in("tests/thresholds/test_placement.py")
dearer = _tests_in("tests/planning/test_never_dearer.py")
explicit = _tests_in("tests/planning/test_explicit_mode.py")
learned = _tests_in("tests/planning/test_learned.py")
hosts = _tests_in("tests/planning/test_hosts.py")
fan_out = _tests_in("tests/planning/test_fan_out.py")
memory = _tests_in("tests/thresholds/test_memory.py")
budget = _tests_in("checks/thresholds/test_memory.py")
diagnosis = _tests_in("tests/thresholds/test_diagnosis.py")
repeats = _tests_in("tests/thresholds/test_repeats.py")
fixture = _tests_in("tests/thresholds/test_fixture.py")
verdicts = _tests_in("tests/test_fixture_verdicts.py")
faults = _tests_in("tests/test_report_faults.py")
bounds = _tests_in("tests/test_report_bounds.py")
misses = _tests_in("tests/test_misses.py")
records = _tests_in("tests/thresholds/test_records.py")
report = _tests_in("tests/thresholds/test_report.py")
files = _tests_in("tests/records/test_files.py")
workers = _tests_in("tests/records/test_workers.py")

_REMEMBERS = memory("a_miss_is_still_explained_after_many_other_conversations")
_MEMORY = [
    # A bound that is too high shows only after tens of thousands of calls, which is the work of `make bench-scale`.
    ("HISTORY_BYTES", 200_000, _REMEMBERS),
    ("BYTES_PER_PROMPT", 0, budget("the_history_stays_near_its_budget[tiny]")),
    ("BYTES_PER_PROMPT", 300_000, _REMEMBERS),
    ("BYTES_PER_BLOCK", 0, budget("the_history_stays_near_its_budget[sharing-a-long-prefix]")),
    ("BYTES_PER_BLOCK", 64_000, _REMEMBERS),
    ("BYTES_PER_INDEX_KEY", 0, budget("the_history_stays_near_its_budget[long-and-unrelated]")),
    ("BYTES_PER_INDEX_KEY", 115_000, _REMEMBERS),
    ("HISTORY_BYTES_PER_ENTRY", 10, budget("the_history_stays_near_its_budget[with-four-entries]")),
    ("HISTORY_BYTES_PER_ENTRY", 500_000, _REMEMBERS),
    ("ENTRIES_PER_AWAITED_WRITE", 20_000, learned("writes_that_expire_unread_are_counted")),
    ("MOST_OFFERS", 2, placement("one_off_documents_soon_stop_being_written")),
    ("MOST_SITES", 2, placement("each_of_many_sites_learns_for_itself")),
    ("MOST_ORIGINS", 2, repeats("each_of_many_sites_is_compared_with_its_own_prompts")),
    ("MOST_MEDIA", 2, repeats("files_that_come_back_together_keep_the_sizes_that_each_had_alone")),
]

_GATE = [
    ("FLOOR", 0.03, gate("markers_that_cost_more_than_they_save_stop")),
    ("FLOOR", 0.9, gate("markers_that_pay_stay_although_half_of_what_they_write_is_never_read")),
    ("FLOOR_AFTER_CALLS", 1, gate("one_lost_entry_does_not_stop_caching")),
    ("FLOOR_AFTER_CALLS", 50, gate("markers_that_cost_more_than_they_save_stop")),
    ("FLOOR_WINDOW_CALLS", 2, gate("markers_that_cost_more_than_they_save_stop")),
    ("FLOOR_WINDOW_CALLS", 100, gate("a_good_past_does_not_keep_us_paying_through_an_outage")),
    ("CHURN_SKILLS", 1, gate_rules("skill_churn")),
    ("CHURN_SKILLS", 30, gate_rules("skill_churn")),
    ("CHURN_ITERATIONS", 1, gate_rules("skill_churn")),
    ("CHURN_ITERATIONS", 50, gate_rules("skill_churn")),
    ("QUIET_CALLS", 1, gate("new_tenants_are_cached_while_earlier_ones_are_coming_back")),
    ("QUIET_CALLS", 40, gate("markers_that_cost_more_than_they_save_stop")),
    ("FIRST_HOLD_CALLS", 1, gate("few_calls_pay_for_probing_a_provider_that_never_reads")),
    ("FIRST_HOLD_CALLS", 80, gate("caching_comes_back_after_an_outage[short]")),
    ("LONGEST_HOLD_CALLS", 2, gate("few_calls_pay_for_probing_a_provider_that_never_reads")),
    ("LONGEST_HOLD_CALLS", 640, gate("caching_comes_back_after_an_outage[long]")),
    ("PAUSE_AFTER_REJECTION_SECONDS", 90, gate("a_host_that_refuses_markers_is_tried_again_now_and_then")),
    ("PAUSE_AFTER_REJECTION_SECONDS", 9000, gate("a_host_that_refuses_markers_is_tried_again_now_and_then")),
]

_UNLISTED = placement("a_model_with_no_listed_price_is_cached_where_that_pays_at_usual_prices")
_TENANTS = placement("many_tenants_that_start_together_cost_no_more_than_with_a_marker_each[unrelated-10]")
_PLACEMENT = [
    # A prior is badly wrong when it is on the wrong side of the chance at which a write pays.
    ("LIKELY", 0.1, placement("a_first_conversation_reads_every_earlier_turn")),
    ("UNSURE", 0.1, placement("a_conversation_that_is_trimmed_once_is_cached_again_at_once")),
    ("UNLIKELY", 0.9, placement("a_window_that_slides_on_every_call_is_not_written_again_and_again")),
    ("UNLIKELY", 0, placement("with_too_few_slots_the_largest_shared_part_keeps_its_marker")),
    ("PROMPTS_AT_STAKE", 1, placement("all_of_a_batch_that_starts_together_is_cached")),
    ("PROMPTS_AT_STAKE", 35, placement("one_off_documents_soon_stop_being_written")),
    ("PATIENCE_FOR_A_TURN", 1, placement("conversations_that_go_on_after_a_restart_are_all_cached")),
    ("PATIENCE_FOR_A_TURN", 80, placement("the_last_turn_of_chats_of_one_length_is_not_written")),
    ("MOST_PATIENCE", 8, _TENANTS),
    ("MOST_PATIENCE", 250, gate_rules("wholly_new_prompts_close_the_floor_later")),
    ("PATIENCE_WITH_OWN_MARKERS", 5, explicit("an_application_with_markers_keeps_its_writes_until_many_have_failed")),
    ("PATIENCE_WITH_OWN_MARKERS", 999, explicit("an_application_with_markers_keeps_its_writes_until_many_have_failed")),
    ("PATIENCE_ROUNDS", 0, placement("a_conversation_among_slower_ones_is_given_time_for_its_next_turn")),
    ("PATIENCE_ROUNDS", 200, placement("the_last_turn_of_chats_of_one_length_is_not_written")),
    ("PRIOR_WEIGHT", 0.1, placement("one_conversation_that_ends_does_not_stop_the_next_being_cached")),
    ("PRIOR_WEIGHT", 300, placement("rare_returns_do_not_keep_a_fast_site_writing")),
    ("FIRM_PRIOR_WEIGHT", 2, _TENANTS),
    ("FIRM_PRIOR_WEIGHT", 1200, dearer("conversations_that_the_application_leaves_unmarked_are_still_cached[1]")),
    ("EVIDENCE_KEPT", 0.1, dearer("on_a_busy_chat_the_chances_are_right_and_the_long_lifetime_costs_nothing")),
    ("LATE_EVIDENCE_KEPT", 0.1, dearer("the_long_lifetime_is_found_where_pauses_pay_for_it[1]")),
    (
        "DOUBLINGS_PER_SIZE_CLASS",
        30,
        placement("long_texts_that_never_return_are_told_apart_from_short_openings_that_do"),
    ),
    ("TOGETHER_SECONDS", 0, dearer("calls_that_leave_together_do_not_all_write_and_soon_none_does")),
    ("TOGETHER_SECONDS", 60, dearer("a_call_that_follows_a_slow_one_reads_what_that_wrote")),
    ("USUAL_READ_PRICE", 1, _UNLISTED),
    ("USUAL_WRITE_PRICE", 1, _UNLISTED),
    ("USUAL_WRITE_PRICE", 12, _UNLISTED),
    ("USUAL_LONG_WRITE_PRICE", 1, _UNLISTED),
    ("DEEPEST_LEARNED_TURN", 1, placement("the_last_turn_of_chats_of_one_length_is_not_written")),
    ("FEWEST_BYTES_PER_TOKEN", 0, learned("a_prompt_below_the_minimum_is_left_alone")),
    ("FEWEST_BYTES_PER_TOKEN", 5, placement("a_dense_prompt_just_above_the_minimum_is_cached")),
]

_CANNED = placement("among_other_workers_a_new_opening_before_known_turns_is_no_rewrite")
_OTHER_WORKERS = [
    ("OTHER_WORKER_MARGIN", 0.5, placement("a_site_that_no_longer_has_other_workers_is_diagnosed_in_full_again")),
    ("OTHER_WORKER_MARGIN", 5, _CANNED),
    ("OTHER_WORKER_WEIGHT", 0, _CANNED),
    ("MOST_OTHER_WORKER_EVIDENCE", 0, _CANNED),
    ("MOST_OTHER_WORKER_EVIDENCE", 80, placement("a_site_that_no_longer_has_other_workers_is_diagnosed_in_full_again")),
]

_CHANGE = misses("a_change_is_named_counted_and_priced")
_AFTER_ANOTHER_WORKER = diagnosis("a_turn_after_another_workers_is_healthy_only_if_it_read_about_all_of_that")
_PADDING = repeats("a_prefix_before_long_questions_is_padded_only_when_near_the_minimum")
_TRIM = repeats("only_a_trim_in_small_steps_is_a_loss")
_UNLISTED_LIFETIME = repeats("a_long_lifetime_with_no_listed_price_still_gets_a_verdict")
_USUAL_RULES = diagnosis("an_automatic_cache_with_no_listed_rules_is_allowed_the_usual_ones")
_NO_MINIMUM = diagnosis("markers_that_do_nothing_on_a_model_with_no_listed_minimum")
_SPLIT = repeats("a_block_is_split_only_when_little_stands_behind_its_change")
_KEEP_ALIVE = repeats("a_pause_is_a_loss_only_if_calls_could_keep_the_entry_alive")
_DEPLOY = repeats("a_template_that_a_deploy_adds_is_soon_known_to_repeat")
_CLOCKS = workers("clocks_a_little_apart_give_no_loss")
_DIAGNOSIS = [
    ("TAIL_ANCHORS", 1, diagnosis("a_trim_is_found_although_the_last_request_ended_in_passing_notes")),
    ("MOST_RELATIVES", 0, _CHANGE),
    ("HEAD_ANCHOR_CHARACTERS", 10, diagnosis("an_edited_prompt_is_found_by_its_opening_past_a_stock_first_line")),
    ("HEAD_ANCHOR_CHARACTERS", 9600, diagnosis("an_edit_of_a_prompts_longest_line_is_found_among_other_tenants")),
    ("FIRST_SENDERS_KEPT", 1, _CLOCKS),
    ("RECENT_PROMPTS", 3, repeats("a_passage_in_half_of_the_prompts_is_new")),
    ("RECENT_PROMPTS", 80, _DEPLOY),
    ("FEWEST_RECENT_PROMPTS", 1, repeats("a_passage_that_comes_up_twice_by_chance_is_new")),
    ("FEWEST_RECENT_PROMPTS", 30, _DEPLOY),
    ("ALMOST_WHOLE_SHARE", 0.3, repeats("a_passage_that_comes_up_twice_by_chance_is_new")),
    ("ALMOST_WHOLE_SHARE", 1, diagnosis("an_edit_of_a_prompts_longest_line_is_found_among_other_tenants")),
    ("EDITED_SHARE", 0, repeats("a_conversation_that_goes_to_another_agent_has_no_changed_prompt")),
    ("EDITED_SHARE", 1, repeats("a_conversation_is_recognised_although_its_opening_was_edited")),
    ("TELLING_BYTES", 20, repeats("tenants_that_share_a_line_here_and_there_lose_nothing")),
    ("TELLING_BYTES", 20_000, repeats("a_template_is_found_in_a_block_that_is_mostly_new")),
    ("NOISE_TOKENS", 0, diagnosis("reading_only_a_chat_templates_opening_is_a_cold_start")),
    ("NOISE_TOKENS", 80, diagnosis("reading_one_small_step_of_an_automatic_cache_is_no_cold_start")),
    ("TEMPLATE_CHARACTERS", 400, repeats("a_passage_that_comes_up_twice_by_chance_is_new")),
    ("TEMPLATE_CHARACTERS", 40_000, repeats("a_long_template_is_known_to_repeat_from_its_second_call")),
    ("LEAST_SHARE_TO_PAD", 0.03, _PADDING),
    ("LEAST_SHARE_TO_PAD", 3, _PADDING),
    ("LARGE_TRIM_RATIO", 0.2, _TRIM),
    ("LARGE_TRIM_RATIO", 20, _TRIM),
    ("UNLISTED_LONG_WRITE_PRICES", {12 * 3600: 1}, _UNLISTED_LIFETIME),
    ("UNLISTED_LONG_WRITE_PRICES", {12 * 3600: 25}, _UNLISTED_LIFETIME),
    ("ESTIMATE_ERROR", 0.01, _AFTER_ANOTHER_WORKER),
    ("ESTIMATE_ERROR", 0.9, _AFTER_ANOTHER_WORKER),
    ("WORST_ESTIMATE_ERROR", 0.02, diagnosis("a_system_prompt_with_fewer_tokens_than_its_bytes_suggest_is_no_miss")),
    ("WORST_ESTIMATE_ERROR", 1.8, diagnosis("an_entry_whose_size_is_only_estimated_is_missed_when_none_of_it_is_read")),
    ("COUNT_ERROR", 0.002, diagnosis("a_count_that_differs_slightly_between_calls_is_no_miss")),
    ("COUNT_ERROR", 0.2, diagnosis("a_tenth_of_a_counted_entry_unread_is_a_miss")),
    ("COUNT_ERROR_TOKENS", 3, diagnosis("a_count_that_differs_slightly_between_calls_is_no_miss")),
    ("COUNT_ERROR_TOKENS", 3200, misses("unexplained")),
    ("USUAL_MINIMUM_TOKENS", 100, _USUAL_RULES),
    ("USUAL_MINIMUM_TOKENS", 10_000, _USUAL_RULES),
    ("LARGEST_MINIMUM_TOKENS", 400, _NO_MINIMUM),
    ("LARGEST_MINIMUM_TOKENS", 40_000, _NO_MINIMUM),
    ("AUTOMATIC_SLACK_TOKENS", 24, _USUAL_RULES),
    ("AUTOMATIC_SLACK_TOKENS", 2560, _USUAL_RULES),
    ("SMALLEST_LOSS_TOKENS", 12, repeats("a_short_closing_line_is_not_worth_a_fix")),
    ("SMALLEST_LOSS_TOKENS", 1280, _DEPLOY),
    ("NEGLIGIBLE_SHARE", 0, _SPLIT),
    ("NEGLIGIBLE_SHARE", 0.9, _SPLIT),
    ("LONGEST_KEEP_ALIVE_SECONDS", 360, _KEEP_ALIVE),
    ("LONGEST_KEEP_ALIVE_SECONDS", 36_000, _KEEP_ALIVE),
    ("USUAL_BYTES_PER_TOKEN", 1, verdicts("a_long_prompt_below_the_models_minimum_fails")),
    ("USUAL_BYTES_PER_TOKEN", 40, verdicts("no_markers_on_claude_fails_with_the_site_its_line_and_the_fix")),
    (
        "HIT_SHARE",
        0.1,
        diagnosis("a_write_that_the_provider_lost_counts_as_unread_although_the_system_prompt_was_read"),
    ),
    ("HIT_SHARE", 1.5, diagnosis("writes_that_were_read_are_not_counted_as_unread")),
]

_SMALL_LINES = records("lines_stay_small_while_conversations_take_turns")
_SLOW_STREAM = records("a_slow_stream_is_diagnosed_in_its_place_among_faster_calls")
_OFFSET = misses("changed_system_text_gives_its_offset_and_kind")
_PER_DAY = misses("the_report_ranks_by_dollars_and_gives_a_day_only_after_enough_traffic")
_OUTSIDE_THE_ENGINE = [
    ("MOST_PROMPTS", 4, _SMALL_LINES, "model.lineage"),
    ("MOST_BLOCKS", 100, _SMALL_LINES, "model.lineage"),
    ("_GRAINS", dict.fromkeys(cutting._GRAINS, cutting._Grain(16_000, 16_000, 16_000)), _OFFSET, "wires.cutting"),
    ("MAX_BLOCKS", 10, _CHANGE, "wires.prompt"),
    ("MAX_BYTES", 10_000, _CHANGE, "wires.shaping"),
    ("_LONGEST_FLIGHT_SECONDS", 30, _SLOW_STREAM, "live.feed"),
    ("_MOST_IN_FLIGHT", 1, _SLOW_STREAM, "live.feed"),
    ("MOST_EVENTS_WAITING", 10, _SLOW_STREAM, "replay.reader"),
    ("MOST_CLOCK_ERROR_SECONDS", 0, _CLOCKS, "replay.clocks"),
    ("_CALLS_KEPT", 1, _CLOCKS, "replay.clocks"),
    (
        "FLEET_HISTORY_BYTES",
        100_000,
        records("a_replay_explains_a_miss_after_many_other_conversations"),
        "replay.results",
    ),
    (
        "FULL_AFTER_GENERATIONS",
        6400,
        files("a_missing_parent_leaves_its_descendants_undiagnosed_until_a_full_record"),
        "replay.chain",
    ),
    ("SHARE_KEPT", 0.01, files("files_rotate_and_the_oldest_go"), "replay.folder"),
    ("SHARE_KEPT", 7.5, files("files_rotate_and_the_oldest_go"), "replay.folder"),
    ("FEWEST_CALLS", 10, _PER_DAY, "report.pace"),
    ("FEWEST_CALLS", 1000, _PER_DAY, "report.pace"),
    ("DAILY_AFTER_SECONDS", 9, report("a_short_burst_gives_no_figure_for_a_day"), "report.pace"),
    ("DAILY_AFTER_SECONDS", 9000, _PER_DAY, "report.pace"),
    ("MAX_GROUPS", 2, _PER_DAY, "report.tally"),
    ("MAX_FAULTS", 1, report("each_of_many_sites_keeps_its_own_fault"), "report.tally"),
    ("_MOST_EDITED_TOOLS", 1, faults("two_edited_tools_are_two_rows"), "report.faults"),
    ("_MOST_EDITED_TOOLS", 30, report("edits_all_over_the_tools_are_one_row"), "report.faults"),
    ("REAL_SHARE", 0.001, bounds("a_little_unmeasured_input_needs_no_range"), "report.figures"),
    ("REAL_SHARE", 0.9, bounds("much_unmeasured_input_leads_with_ranges"), "report.figures"),
    ("_SHARE_THAT_MATTERS", 0.005, verdicts("an_openai_prompt_that_reads_nearly_all_passes"), "fixture.judging"),
    ("_SHARE_THAT_MATTERS", 0.5, fixture("a_change_that_spoils_a_third_of_the_prompt_fails"), "fixture.judging"),
    ("_NEAR", 0, verdicts("the_present_time_is_a_clock"), "fixture.clocks"),
    ("_NEAR", 400, fixture("a_time_far_from_todays_date_is_no_clock"), "fixture.clocks"),
    ("_SETUP_SECONDS", 0, fixture("a_prompt_built_just_before_the_test_has_a_clock"), "fixture.watching"),
    ("_SETUP_SECONDS", 50, fixture("a_prompt_built_once_at_start_up_has_none"), "fixture.watching"),
    (
        "_OLDEST_PRESENT_SECONDS",
        6,
        fixture("a_clock_is_found_although_the_test_was_slow_to_send_it"),
        "fixture.watching",
    ),
    ("_OLDEST_PRESENT_SECONDS", 600, fixture("a_time_that_the_test_skipped_over_is_no_clock"), "fixture.watching"),
]

_HOSTS = [
    ("FREE_CACHE_CALLS", 1, hosts("a_miss_of_the_free_cache_is_told_to_mark_and_its_switch_is_no_fault")),
    ("FREE_CACHE_CALLS", 5000, hosts("rare_misses_leave_the_free_cache_on")),
    ("FEWEST_TOKENS_TO_WAIT_FOR", 10, fan_out("nobody_waits_to_read_a_little_more")),
    ("FEWEST_TOKENS_TO_WAIT_FOR", 100_000, fan_out("each_document_has_its_own_leader")),
    ("MOST_OPENINGS", 0, fan_out("nobody_waits_for_a_prefix_that_is_cached_already[one-string]")),
]

MUTATIONS = [
    Mutation(*row)
    for row in (*_HOSTS, *_MEMORY, *_GATE, *_PLACEMENT, *_OTHER_WORKERS, *_DIAGNOSIS, *_OUTSIDE_THE_ENGINE)
]
