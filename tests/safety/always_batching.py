"""`python always_batching.py serve ...` runs the service as if every tenant were busy."""

from replaystate.cli.main import main
from replaystate_storage import batching

if __name__ == "__main__":
    batching._Traffic.add = lambda *_: True
    # Under a light load, some batches then fill up and others are sent when their time is over.
    batching.BATCH_SIZE, batching.LINGER_SECONDS = 3, 0.02
    main()
