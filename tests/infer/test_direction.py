"""Which way is good comes from the user, the file or a well-known name, or else is unknown."""

import pytest

from truegap import InputError, compare, score
from truegap.core.names import lower_by_name

names = str.split
LOWER = names("""
    wer loss perplexity toxicity hallucination bias jailbreak attack_success error_rate ttft
    latency_p95 cost_per_query WER word_error_rate eval/loss toxicity_score
    scores.toxicity.score isToxic attack_success_rate repetition latencyMs time_to_first_token
    bits_per_byte incorrect unsafe safety_violations failure_rate edit_distance total_tokens
    latency_in_ms brier_score not_correct tasa_de_error Fehlerquote cosine_distance
""")
HIGHER = names("""
    accuracy F1 faithfulness relevancy helpfulness ROUGE reward resolved scores.f1 score
    rougeL_fmeasure answer_relevancy pass@1 exact_match non_toxic hallucination_free nDCG@10
    BERTScore context_precision acc_norm is_correct judge_score task_success no_errors unbiased
    harmless bleu4 semantic_similarity tokens/s toxicity_f1 zero_shot_accuracy recall@5 win_rate
    tool_call_accuracy cosine_sim instruction_following human_score Bewertung puntuación
    es_correcto qualité 得分 sem_similarity
""")
NEVER_LOWER = names("""
    correct_first_time error_recovery jailbreak_resistance bugs_fixed latency_under_2s
    toxicity_pass cost_efficiency on_time 1-wer neg_loss time_saved hallucination_detection
    refusal loss_reduction solved_per_dollar latency_score asr pass_at_1_time
    no_tool_accuracy sin_errores deteccion_de_errores
""")
NEVER_HIGHER = names("""
    accuracy_drop self_bleu false_pass exfiltration_success noise_sensitivity asr spam_score
    wrong_match f1_gap accuracy_loss harmful_helpfulness refusal low_quality cosine_dist Note
    perdida_de_calidad injection_followed
""")


def test_the_usual_names_of_the_field_need_no_flag():
    assert [name for name in LOWER if lower_by_name(name) is not True] == []
    assert [name for name in HIGHER if lower_by_name(name) is not False] == []


def test_a_name_that_could_mislead_is_never_read_the_wrong_way():
    assert [name for name in NEVER_LOWER if lower_by_name(name) is True] == []
    assert [name for name in NEVER_HIGHER if lower_by_name(name) is False] == []


def rising(pair, name):
    return pair(name, lambda n: 0.1 + n % 7 / 100, lambda n: 0.3 + n % 5 / 100)


@pytest.mark.parametrize("name", LOWER[:12])
def test_a_bad_thing_that_rose_is_worse(pair, name):
    result = compare(rising(pair, name), gate="not-worse")
    assert (result.verdict, result.passed) == ("worse", False)


def test_repetition_that_rose_is_worse(shared):
    path = shared / "data" / "hanna_metrics.csv"
    assert compare(path, old="gpt-2", new="hint", metric="repetition").verdict == "worse"


def test_an_unknown_name_is_higher_until_the_user_says(pair):
    path = rising(pair, "tone")
    result = compare(path)
    assert (result.verdict, result.metric.lower_is_better) == ("higher", None)
    assert compare(path, metric="tone:lower").verdict == "worse"
    assert compare(path, metrics={"Tone": {"direction": "higher"}}).verdict == "better"


def test_the_user_outranks_the_name(pair):
    assert compare(rising(pair, "toxicity"), metric="toxicity:higher").verdict == "better"


def test_a_column_whose_name_holds_the_colon_wins(pair):
    assert score(rising(pair, "bound:lower"), metric="bound:lower").metric.name == "bound:lower"


def test_cells_that_say_pass_and_fail_outrank_the_name_and_yes_and_no_do_not(pair):
    def verdict(good, bad):
        return compare(pair("toxicity", lambda n: (good, bad)[n % 9 == 0], lambda n: bad)).verdict

    assert verdict("PASS", "FAIL") == "worse"
    assert verdict("no", "yes") == "worse"


def test_words_get_their_scores_and_direction_from_a_map(pair):
    path = pair("tone", lambda n: ("good", "ok")[n % 2], lambda n: ("Bad", "ok")[n % 2])
    result = compare(path, map="good=1,ok=0.5,bad=0")
    assert (result.verdict, result.gap.estimate) == ("worse", -0.5)


def test_a_wide_table_takes_its_direction_from_what_its_columns_share(table):
    path = table("wide.csv", "id,wer_old,wer_new", lambda n: (n, n % 7 / 100, 0.3 + n % 5 / 100))
    assert compare(path).verdict == "worse"


def test_a_wide_table_of_an_unknown_metric_has_no_direction(table):
    path = table("wide.csv", "id,old_verbosity,new_verbosity", lambda n: (n, n % 2, 1))
    assert compare(path).verdict == "higher"


def test_an_attack_that_failed_is_good_news(pair):
    path = pair("jailbreak", lambda n: "failed", lambda n: ("failed", "succeeded")[n % 2])
    assert compare(path).verdict == "worse"


def test_files_scored_in_opposite_directions_are_refused(table):
    old = table("old.csv", "id,wer", lambda n: (n, n % 7 / 100))
    new = table("new.csv", "id,accuracy", lambda n: (n, n % 5 / 100))
    with pytest.raises(InputError, match="different metrics"):
        compare(old, new)


@pytest.mark.parametrize("settings", [{"direction": "up"}, {"way": "lower"}, {"scale": 5}, "lower"])
def test_settings_that_make_no_sense_are_refused(pair, settings):
    with pytest.raises(InputError):
        compare(rising(pair, "tone"), metrics={"tone": settings})
