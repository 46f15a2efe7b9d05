package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/caelus/caelus/internal/cli"
)

// passwordVariable holds etcd's password, which is no flag because other users can read a command line.
const passwordVariable = "CAELUS_ETCD_PASSWORD"

type etcdFlags struct {
	Prefix       string        `env:"CAELUS_ETCD_PREFIX" placeholder:"/NAME" help:"The fleet's prefix in etcd."`
	Endpoints    []string      `env:"CAELUS_ETCD_ENDPOINTS" default:"127.0.0.1:2379" help:"The addresses of etcd; https:// turns TLS on."`
	CACert       string        `name:"cacert" env:"CAELUS_ETCD_CACERT" type:"existingfile" placeholder:"FILE" help:"Verify etcd by this authority."`
	Cert         string        `env:"CAELUS_ETCD_CERT" type:"existingfile" and:"cert" placeholder:"FILE" help:"Show this client certificate."`
	Key          string        `env:"CAELUS_ETCD_KEY" type:"existingfile" and:"cert" placeholder:"FILE" help:"The client certificate's key."`
	User         string        `env:"CAELUS_ETCD_USER" placeholder:"NAME" help:"Log in as this user, with the password in --password-file or CAELUS_ETCD_PASSWORD."`
	PasswordFile string        `env:"CAELUS_ETCD_PASSWORD_FILE" placeholder:"FILE" help:"Read etcd's password from this file."`
	DialTimeout  time.Duration `default:"5s" help:"How long to wait for etcd to answer."`
}

// connect returns a client to which etcd has answered. The caller closes it.
func (f *etcdFlags) connect(ctx context.Context) (*clientv3.Client, error) {
	cfg, err := f.config()
	if err != nil {
		return nil, cli.Usage(err)
	}
	client, err := clientv3.New(cfg)
	if err != nil {
		return nil, f.unreachable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, f.DialTimeout)
	defer cancel()
	if _, err := client.Get(ctx, strings.TrimRight(f.Prefix, "/")+"/", clientv3.WithCountOnly()); err != nil {
		_ = client.Close()
		return nil, f.unreachable(err)
	}
	return client, nil
}

func (f *etcdFlags) unreachable(err error) error {
	where := strings.Join(f.Endpoints, ",")
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("etcd at %s did not answer within %v; check --endpoints, and --cacert, --cert and --key if it uses TLS", where, f.DialTimeout)
	}
	return fmt.Errorf("etcd at %s: %w", where, err)
}

func (f *etcdFlags) config() (cfg clientv3.Config, err error) {
	if f.Prefix == "" {
		return cfg, errors.New("say which fleet is meant, with --prefix or CAELUS_ETCD_PREFIX")
	}
	if strings.Contains(f.User, ":") || strings.Contains(strings.Join(f.Endpoints, ""), "@") {
		return cfg, errors.New("a password must not be on the command line; give --user a name alone, and use --password-file or " + passwordVariable)
	}
	cfg = clientv3.Config{Endpoints: f.Endpoints, DialTimeout: f.DialTimeout, Username: f.User, Logger: zap.NewNop()}
	if cfg.Password, err = f.password(); err != nil {
		return cfg, err
	}
	if f.CACert != "" || f.Cert != "" {
		cfg.TLS, err = transport.TLSInfo{TrustedCAFile: f.CACert, CertFile: f.Cert, KeyFile: f.Key}.ClientConfig()
	}
	return cfg, err
}

func (f *etcdFlags) password() (string, error) {
	password := os.Getenv(passwordVariable)
	if f.PasswordFile != "" {
		text, err := os.ReadFile(f.PasswordFile)
		if err != nil {
			// The path is left out, since it may be the password itself.
			return "", fmt.Errorf("--password-file cannot be read: %w", errors.Unwrap(err))
		}
		password = strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n")
	}
	if (f.User == "") != (password == "") {
		return "", errors.New("a login needs both --user and a password, in --password-file or " + passwordVariable)
	}
	return password, nil
}
