package move

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
)

// toolCanLogIn is false for a login that only the driver can repeat.
func (s *session) toolCanLogIn() bool {
	l := s.login
	plainNetwork := l.Net == "tcp" || l.Net == "tcp4" || l.Net == "tcp6" || l.Net == "unix"
	return plainNetwork && l.DialFunc == nil && l.TLS == nil && l.ServerPubKey == "" && !l.AllowCleartextPasswords && s.host.AdminRole == ""
}

func (s *session) findTool() (string, error) {
	name, source := "mysqldump", "MySQL's client programs"
	if s.mariaDB {
		name, source = "mariadb-dump", "MariaDB's client programs (Debian: mariadb-client)"
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("caelus: a move from host %s needs %s, or a copy function: %w", s.host.Name, source, err)
	}
	return path, nil
}

// toolArguments leave the password to a pipe, so that it is in no command line, environment or file.
func (s *session) toolArguments(tables []string) []string {
	arguments := []string{
		"--defaults-file=/dev/stdin", "--user=" + s.login.User, "--default-character-set=utf8mb4",
		"--no-create-info", "--skip-triggers", "--no-tablespaces", "--skip-lock-tables", "--compact",
		"--tz-utc", // which MySQL's --compact turns off
		"--max-allowed-packet=1G", fmt.Sprint("--net-buffer-length=", insertSize),
	}
	if s.login.Net == "unix" {
		arguments = append(arguments, "--protocol=socket", "--socket="+s.login.Addr)
	} else {
		host, port, _ := net.SplitHostPort(s.login.Addr) // the configuration has checked it
		arguments = append(arguments, "--protocol=tcp", "--host="+host, "--port="+port)
	}
	if s.mariaDB {
		arguments = append(arguments, "--skip-ssl") // as the login has none
	} else {
		// "loose" lets a version pass over an option that it lacks.
		arguments = append(arguments, "--loose-set-gtid-purged=OFF", "--loose-column-statistics=0", "--loose-get-server-public-key")
	}
	return append(append(arguments, "--", s.schema), tables...)
}

var optionEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

// dump has the server's own tool read the tables' rows.
func (s *session) dump(ctx context.Context, tables []string, load loader) error {
	path, err := s.findTool()
	if err != nil {
		return err
	}
	toolCtx, stop := context.WithCancel(ctx)
	defer stop()
	var complaints bytes.Buffer
	tool := exec.CommandContext(toolCtx, path, s.toolArguments(tables)...)
	tool.Stdin = strings.NewReader(fmt.Sprintf("[client]\npassword=\"%s\"\n", optionEscaper.Replace(s.login.Passwd)))
	tool.Stderr = &complaints
	tool.Env = append(os.Environ(), "MYSQL_TEST_LOGIN_FILE="+os.DevNull) // a saved login would override the password
	output, err := tool.StdoutPipe()
	if err != nil {
		return err
	}
	if err := tool.Start(); err != nil {
		return err
	}
	if err := loadDump(ctx, output, load); err != nil {
		stop()
		_ = output.Close()
		_ = tool.Wait()
		return err
	}
	if err := tool.Wait(); err != nil {
		return s.blame(fmt.Errorf("%s: %w: %s", path, err, bytes.TrimSpace(complaints.Bytes())))
	}
	return nil
}

// loadDump runs a dump's INSERTs, and nothing else of it. Values have their line ends
// escaped, so a statement ends with the first line that ends with a semicolon.
func loadDump(ctx context.Context, dump io.Reader, load loader) error {
	lines := bufio.NewReaderSize(dump, 64<<10)
	var statement strings.Builder
	for {
		line, err := lines.ReadString('\n')
		if err == io.EOF {
			return nil // the tool's exit status and the comparison say whether that was all
		}
		if err != nil {
			return err
		}
		if statement.Len() == 0 && !strings.HasPrefix(line, "INSERT ") {
			continue
		}
		statement.WriteString(line)
		if !strings.HasSuffix(line, ";\n") {
			continue
		}
		if err := load(ctx, statement.String()); err != nil {
			return err
		}
		statement.Reset()
	}
}
