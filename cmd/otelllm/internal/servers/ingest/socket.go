package ingest

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// maxSocketPath leaves room for the NUL that ends a path.
const maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// defaultSocket returns where ingest listens unless told otherwise. The Python
// package has the same default. It is not under /tmp, where another user could
// take the name first.
func defaultSocket() (string, error) {
	if path := os.Getenv("OTELLLM_SOCKET"); path != "" {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("give --socket: %w", err)
	}
	return filepath.Join(home, ".otelllm", "ingest.sock"), nil
}

// listen makes a socket that only its owner can write.
func listen(path string) (*net.UnixListener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("%s: a socket's path can be at most %d bytes long", path, maxSocketPath)
	}
	if filepath.Clean(path)[0] == '@' {
		return nil, fmt.Errorf("%s: an abstract socket is open to every user; give a file's path", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Setting the mode afterwards would leave a moment in which others could connect.
	defer makePrivate()()
	return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
}

// removeStale removes a socket that a killed ingest has left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // there is none, or listening meets the same error
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists, and is not a socket", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err != nil {
		return err
	}
	conn.Close()
	return fmt.Errorf("%s is in use: another program is listening on it", path)
}
