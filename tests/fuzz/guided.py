"""Coverage-guided fuzzing with atheris: `python -m tests.fuzz.guided split|assemble [FLAG...]`.

The flags are libFuzzer's. An input that fails is saved as `.tools/crash-*`; pass its path to run
it again.
"""

import shutil
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["replaystate"]):
    from tests.fuzz import targets

CORPORA = {"split": targets.split_corpus, "assemble": targets.assemble_corpus}


def mutate_stream(data, max_size, seed):
    if seed % 4:
        try:
            return targets.restructured_stream(data, seed)[:max_size]
        except (ValueError, IndexError, RecursionError):
            pass  # Not JSON any more.
    return atheris.Mutate(data, max_size)


def main(name, *flags):
    tools = Path(sys.prefix).parent
    options = ["-timeout=20", "-max_len=8192", "-print_final_stats=1", f"-artifact_prefix={tools}/"]
    # libFuzzer ends the process itself, so the corpus lives with the environment.
    corpus = Path(sys.prefix, f"corpus-{name}")
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir()
    for number, data in enumerate(CORPORA[name]()):
        (corpus / str(number)).write_bytes(data)
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    mutator = {"custom_mutator": mutate_stream} if name == "assemble" else {}
    atheris.Setup([name, *options, *flags, *inputs], getattr(targets, name), **mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
