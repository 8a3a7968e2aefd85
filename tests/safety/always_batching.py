"""`python always_batching.py serve ...` runs the service as if every tenant were busy."""

from replaystate.cli.main import main
from replaystate_storage import gathering

if __name__ == "__main__":
    gathering.Traffic.is_busy = True
    # Under a light load, some groups then fill up and others go on when their time is over.
    gathering.GROUP_SIZE, gathering.LINGER_SECONDS = 4, 0.02
    main()
