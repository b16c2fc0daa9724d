"""Pasted llama.cpp command lines."""

import json
import re
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.errors import OptionError
from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS, parse_command_line
from llamatab.options.command_line import KNOWN_FLAGS
from llamatab.options.kinds import Switch
from llamatab.options.set_aside import SET_ASIDE

FLAGS = "-hf owner/repo -c 8192 -ngl 99 --temp 0.6 -fa on"


@pytest.fixture(scope="module")
def documented():
    """Each flag of the native server's help, and what stands for its arguments there."""
    text = subprocess.run(["llama-server", "--help"], capture_output=True, text=True, check=True)
    found = {}
    for names, argument in re.findall(r"(?m)^(-[\w.-]+(?:, +-[\w.-]+)*)((?: \S+)*)", text.stdout):
        if not names.startswith("---"):
            found |= dict.fromkeys(names.replace(",", " ").split(), argument.strip())
    assert len(found) > 300
    return found


def test_every_flag_of_llama_server_is_known_or_set_aside(documented):
    assert documented.keys() - KNOWN_FLAGS == set()


def test_a_flag_takes_an_argument_exactly_when_llama_server_says_so(documented):
    ours = {flag.rstrip(":?"): flag[-1] in ":?" for f in SET_ASIDE.values() for flag in f.split()}
    for option in (LOAD_OPTIONS | REQUEST_OPTIONS).values():
        if not isinstance(option.kind, Switch):
            ours |= dict.fromkeys(option.flags.split(), True)
    assert [f for f in documented.keys() & ours.keys() if ours[f] != bool(documented[f])] == []


@pytest.mark.parametrize(
    "command",
    [
        FLAGS,
        f"llama-server {FLAGS}",
        f"$ ./build/bin/llama-server {FLAGS} > server.log 2>&1 &",
        f"```bash\n# Don't forget the GPU\nllama-cli {FLAGS}  # it's fast\n```",
        f"docker run --gpus all -p 8080:8080 example/llama.cpp:server {FLAGS}",
        "\ufeffllama-server " + FLAGS.replace(" -", " \\ \r\n    -") + "\r\n",
        "llama-server " + FLAGS.replace(" -", " \\ -"),
        "C:\\llama\\llama-server.exe " + FLAGS.replace(" -", " ^\r\n -"),
        ".\\llama-server.exe " + FLAGS.replace(" -", " `\n -"),
        "llama-server\u00a0-hf \u201cowner/repo\u201d -c 8192 -ngl 99 \u2013temp 0.6 -fa",
        "--hf-repo='owner/repo' --ctx_size 8192 --flash-attn --n-gpu-layers=99 --temp 1 --temp .6",
        f"cd /opt/llama-cpp && ./llama-server {FLAGS}",
        f"cd llama-cpp\n./llama-server {FLAGS}\necho done",
        f"(cd /opt/llama-cpp; nohup ./llama-server {FLAGS})",
        f"llama-server {FLAGS}; echo ok",
        f"llama-server {FLAGS};echo ok",
        f"llama-server {FLAGS}|tee log",
        f"llama-server {FLAGS}&&curl -s localhost",
        f"llama-server 2>&1 {FLAGS} >>'a log' </dev/null",
        f"cmake --build b --target llama-cli llama-server -j\ncp b/llama-* .\n./llama-cli {FLAGS}",
        f"docker run --name llama-server -p 80:80 --rm example/llama.cpp:server {FLAGS}",
        f'PS C:\\> & "C:\\my llama\\llama-server.exe" {FLAGS}',
        f"> llama-mtmd-cli {FLAGS}",
        "llama-server " + FLAGS.replace(" ", "\n"),
        "llama-server \u2013hf owner/repo \u2013c 8192 \u2014ngl 99 \u2212\u2212temp 0.6 \u2011fa",
        "\u2013hf\u2011repo owner/repo \u2014ctx\u2013size 8192 -ngl 99 -\u2013temp 0.6 -fa",
    ],
)
def test_the_same_command_as_people_paste_it(command):
    parsed = parse_command_line(command)
    assert parsed.source == "hf:owner/repo"
    assert parsed.load == {"n_ctx": 8192, "n_gpu_layers": 99, "flash_attn": True}
    assert (parsed.request, parsed.set_aside) == ({"temperature": 0.6}, [])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("-n -1 -c 0 -fa auto --top-k 0", {"top_k": 0}),
        ("-nkvo --no-warmup --context-shift",
         {"offload_kqv": False, "warmup": False, "context_shift": True}),
        (r"-r 'User:' -r '\n\n'", {"stop": ["User:", "\n\n"]}),
        ("-l 5+1.5 -l 2-inf", {"logit_bias": [[5, 1.5], [2, False]]}),
        ("--lora x/a.gguf --lora-scaled b.gguf:0.5,c.gguf:2 --lora-scaled d.gguf -1",
         {"lora": [["a", 1], ["b", 0.5], ["c", 2], ["d", -1]]}),
        ("--override-kv a=int:1 --override-kv b=str:x", {"kv_overrides": "a=int:1,b=str:x"}),
        ("--rope-scale 4 --reranking", {"rope_freq_scale": 0.25, "pooling_type": "rank"}),
        ("""-j '{"title": "a # b \u201cc\u201d"}'""",
         {"json_schema": {"title": "a # b \u201cc\u201d"}}),
        (r'llama-server.exe --chat-template-kwargs "{\"a\": 1}"',
         {"chat_template_kwargs": {"a": 1}}),
        ("-hfd o/small --draft-max 4", {"draft_model": "hf:o/small", "draft_max": 4}),
        ("""-r ">" -r '|' -r ';' -r "&&" -r "-p" -r '$A' -r <|end|> -t 2""",
         {"stop": [">", "|", ";", "&&", "-p", "$A", "<|end|>"], "n_threads": 2}),
        ("--samplers top_k;min_p;temperature; echo", {"samplers": "top_k;min_p;temperature"}),
        ("-b 512 -ub 1024 -n \u20131", {"n_batch": 512, "n_ubatch": 512}),
        ("--dry-sequence-breaker none", {"dry_sequence_breakers": []}),
    ],
)  # fmt: skip
def test_flags_become_options(command, expected):
    parsed = parse_command_line(command)
    assert parsed.load | parsed.request == expected


@pytest.mark.parametrize(
    ("command", "source"),
    [
        (r"-m C:\models\Qwen3-4B-00001-of-00002.gguf", "Qwen3-4B"),
        ("-m '~/my models/tiny.gguf'", "tiny"),
        ("-mu https://example.com/a.gguf", "https://example.com/a.gguf"),
        ("-mu https://example.com/a?b=1&c=2", "https://example.com/a?b=1&c=2"),
        ("llama-server -a llama-3 -m $HOME/models/a(1).gguf", "a(1)"),
        ("-hff a.gguf -hf o/r:Q8_0", "https://huggingface.co/o/r/resolve/main/a.gguf"),
    ],
)
def test_the_model_is_found(command, source):
    assert parse_command_line(command).source == source


def test_flags_that_mean_nothing_here_are_listed_without_their_values():
    parsed = parse_command_line(
        "LLAMA_CACHE=x llama-server --port 80 --api-key secret --mlock --fit off --draft-max 8 -t 2"
    )
    flags = ["LLAMA_CACHE", "--port", "--api-key", "--mlock", "--fit", "--draft-max"]
    assert [each.flag for each in parsed.set_aside] == flags
    assert parsed.load == {"n_threads": 2} and "secret" not in repr(parsed)


@pytest.mark.parametrize(
    "words",
    [
        "--spec-draft-n-ubatch 64",
        "--no-show-timings",
        "--image a.png",
        "-ot .ffn_(up|down)_exps.=CPU",
        "--a-flag-from-next-year",
        "--a-flag-from-next-year -1 '-x'",
        "--a-flag-from-next-year=-x",
        "-ctk bf16",
        "-n -2",
        "-t $(nproc --all)",
        '-sys "$(cat prompt.txt)"',
        "-ngl ${LAYERS:-99}",
        "-m %MODEL%",
        "$MORE_FLAGS",
    ],
)
def test_what_cannot_apply_is_listed_and_the_rest_is_used(words):
    parsed = parse_command_line(f"llama-server -c 2048 {words} --temp 0.5")
    assert [each.flag for each in parsed.set_aside] == [re.split("[ =]", words)[0]]
    assert (parsed.load, parsed.request) == ({"n_ctx": 2048}, {"temperature": 0.5})
    assert parsed.source is parsed.system is None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("llama-server a.gguf -c 64", "'a.gguf' belongs to no flag"),
        ("--ctx-siz 64", "Did you mean --ctx-size?"),
        ("--tmep 1", "Did you mean --temp?"),
        ("--top-p 95", "--top-p must be a number from 0 to 1, not '95'"),
        ("-c --temp 1", "-c needs a value"),
        ("-sys Be brief", "'brief' belongs to no flag"),
        ("-sys 'Be brief", "Check its quotes"),
        ("-l Paris", "as in 15043+1"),
        ("-ctv q4_0 -fa off", "needs flash attention"),
        ("-c 1 " * 30_000, "the limit is 100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(command, message):
    with pytest.raises(OptionError, match=re.escape(message)):
        parse_command_line(command)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("ab \t\n'\"#^`$=-\u201c\u2013;&|<>()", min_size=1))
def test_quoted_text_arrives_as_it_was(text):
    assert parse_command_line(f"llama-cli -sys {shlex.quote(text)} -t 2").system == text


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(sorted(KNOWN_FLAGS))
        | st.sampled_from(["1", "-1", "nan", "1e999", "5+inf", "a:1", "''", "{}", "\\", "'"]),
        max_size=4,
    )
)
def test_any_command_gives_plain_json_or_an_explanation(words):
    try:
        parsed = parse_command_line(" ".join(words))
    except OptionError:
        return
    json.dumps(parsed.load | parsed.request, allow_nan=False)
