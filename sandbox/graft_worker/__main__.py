import sys
from pathlib import Path

from graft_worker.parent import serve

serve(Path(sys.argv[1]))
