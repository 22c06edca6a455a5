"""Following a page of the docs, as a reader would."""

import re
import subprocess
import sys


def follow(text, folder):
    """Run every block in order. One that starts with a file's name is that file."""
    script = ["import pathlib, subprocess"]
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if file := re.match(r"# (\S+\.\w+)\n", block):
            script.append(f"pathlib.Path({file[1]!r}).write_text({block!r})")
        elif language == "python":
            script.append(block)
        else:
            script.append(f"subprocess.run(['sh', '-ec', {block!r}], check=True)")
    command = sys.executable, "-c", "\n".join(script)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done
