// Package servers starts real servers for tests and benchmarks. Each listens on this machine only.
package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrUnavailable reports a server that a test should skip.
var ErrUnavailable = errors.New("it isn't installed, or -short leaves it out")

// A Postgres is a PostgreSQL server of its own, which listens on a socket and no port.
type Postgres struct {
	// URL is that of its database, as a user who needs no password.
	URL string

	bin, dir string
	owner    *syscall.Credential
	server   *exec.Cmd
	pooler   *exec.Cmd
}

// StartPostgres uses initdb on PATH, or that of Debian's package. Unless it is durable, it doesn't wait for the disk.
func StartPostgres(durable bool) (_ *Postgres, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // The pattern is valid.
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if found == nil || testing.Testing() && testing.Short() {
		return nil, fmt.Errorf("PostgreSQL: %w", ErrUnavailable)
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: filepath.Dir(initdb)}
	if p.dir, err = os.MkdirTemp("/tmp", "tidemark-pg-"); err != nil { // A socket's path must be short.
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Stop()
		}
	}()
	if os.Geteuid() == 0 { // The server refuses to run as root.
		const nobody = 65534
		p.owner = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(p.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	p.URL = "postgres://tidemark@/postgres?port=5432&host=" + p.dir
	if output, err := p.command("initdb", "-U", "tidemark", "-A", "trust", "-E", "UTF8", "--locale", "C", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	config := fmt.Sprintf("listen_addresses = ''\nport = 5432\nunix_socket_directories = '%s'\nfsync = %v\n", p.dir, durable)
	if err := os.WriteFile(filepath.Join(p.dir, "data", "postgresql.auto.conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	return p, p.Start()
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(p.bin, name), append(args, "-D", filepath.Join(p.dir, "data"))...)
	command.Dir, command.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.owner}
	return command
}

// Psql is the path of the server's own client.
func (p *Postgres) Psql() string { return filepath.Join(p.bin, "psql") }

// Start starts the server again after Crash.
func (p *Postgres) Start() error {
	p.server = p.command("postgres")
	if err := p.server.Start(); err != nil {
		return err
	}
	return awaitLogin(p.URL)
}

func awaitLogin(url string) error {
	return await(func() error {
		conn, err := pgx.Connect(context.Background(), url)
		if err != nil {
			return err
		}
		return conn.Close(context.Background())
	})
}

// StartPgBouncer gives the URL of a pooler that hands each transaction to the next of its connections. Stop ends it too.
func (p *Postgres) StartPgBouncer() (string, error) {
	path, err := exec.LookPath("pgbouncer")
	if err != nil {
		return "", fmt.Errorf("PgBouncer: %w", ErrUnavailable)
	}
	config := fmt.Sprintf("[databases]\npostgres = host=%s user=tidemark\n[pgbouncer]\nlisten_port = 6432\nunix_socket_dir = %[1]s\n"+
		"auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n", p.dir)
	file := filepath.Join(p.dir, "pgbouncer.ini")
	if err := os.WriteFile(file, []byte(config), 0o644); err != nil {
		return "", err
	}
	p.pooler = exec.Command(path, file)
	p.pooler.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	if err := p.pooler.Start(); err != nil {
		return "", err
	}
	url := "postgres://tidemark@/postgres?port=6432&host=" + p.dir
	return url, awaitLogin(url)
}

// Crash stops the server at once, so that it must recover when it starts.
func (p *Postgres) Crash() {
	if p.server != nil && p.server.Process != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // It may have ended already.
		_ = p.server.Wait()
	}
	p.server = nil
}

// Stop ends the server, and removes its files.
func (p *Postgres) Stop() {
	if p.pooler != nil && p.pooler.Process != nil {
		_ = p.pooler.Process.Kill() // It may have ended already.
		_ = p.pooler.Wait()
	}
	p.Crash()
	_ = os.RemoveAll(p.dir)
}

func await(ready func() error) error {
	for started := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err := ready(); err == nil || time.Since(started) > time.Minute {
			return err
		}
	}
}
