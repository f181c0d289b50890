import subprocess
import sys
from pathlib import Path


def test_a_search_that_is_killed_resumes_to_the_same_result():
    command = [sys.executable, Path(__file__).parents[2] / "bench" / "kills.py", "--kills", "2", "--seed", "25"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("2 kills")
