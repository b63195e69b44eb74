"""A throwaway MySQL server that listens only on a Unix socket in its own folder."""

import getpass
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

# .ci/services installs it in .mysql.
MYSQLD = shutil.which(Path(__file__).parents[1] / ".mysql/bin/mysqld") or shutil.which("mysqld")


@contextmanager
def running():
    """Its connection string. Like a new server, it has no time zone tables."""
    with tempfile.TemporaryDirectory(prefix="my") as folder:
        socket, log, setup = (Path(folder, name) for name in ("socket", "log.err", "setup.sql"))
        setup.write_text("CREATE DATABASE test;\n")
        command = [MYSQLD, "--no-defaults", f"--user={getpass.getuser()}", f"--log-error={log}"]
        command += [f"--datadir={folder}/data", "--innodb-flush-method=nosync"]
        command += ["--innodb-doublewrite=off", "--auto-generate-certs=off", "--skip-log-bin"]
        subprocess.run([*command, "--initialize-insecure", f"--init-file={setup}"], check=True)
        command += ["--skip-networking", "--mysqlx=off", f"--socket={socket}", "--tls-version="]
        # A zone that no model has, so that a query which leans on the session's is found out.
        command += ["--performance-schema=off", "--default-time-zone=+05:45"]
        with subprocess.Popen(command) as server:
            try:
                deadline = time.monotonic() + 120
                while "ready for connections" not in log.read_text():
                    assert server.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.05)
                yield f"unix_socket={socket} user=root database=test"
            finally:
                server.kill()
