package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/caelus/caelus"
	"github.com/caelus/caelus/caelustest"
)

// startServers starts two throwaway hosts, the first with a replica, and describes them.
// A real service would call caelus.LoadConfig.
func startServers(ctx context.Context) (cfg caelus.Config, stop func(), err error) {
	var servers []*caelustest.Server
	stop = func() {
		for _, server := range servers {
			server.Close()
		}
	}
	password := rand.Text()
	for range 2 {
		// A replica that replays statements would run their triggers with no role, and stop.
		primary, err := caelustest.Launch(ctx, caelustest.Flags("--binlog-format=ROW"))
		if err != nil {
			return cfg, stop, err
		}
		servers = append(servers, primary)
		if err := createAccount(ctx, primary, password); err != nil {
			return cfg, stop, err
		}
	}
	replica, err := caelustest.Launch(ctx, caelustest.ReplicaOf(servers[0]))
	if err != nil {
		return cfg, stop, err
	}
	servers = append(servers, replica)
	return caelus.Config{
		Settings: caelus.Settings{DSN: "app:" + password + "@/", SchemaRole: "rw_{schema}", AdminRole: "tenant_admin"},
		Hosts: []caelus.Host{
			{Name: "db1", Addr: servers[0].Addr, Replicas: []string{replica.Addr}, Schemas: []string{"tenant_*"}},
			{Name: "db2", Addr: servers[1].Addr},
		},
	}, stop, nil
}

// createAccount is what an administrator does once on each host. The account has no right of its
// own. Its admin role makes each tenant's schema, and the one role that opens it.
func createAccount(ctx context.Context, server *caelustest.Server, password string) error {
	var version string
	if err := server.Admin.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version); err != nil {
		return err
	}
	makeRoles := "CREATE ROLE, DROP ROLE, ROLE_ADMIN"
	if strings.Contains(version, "MariaDB") {
		makeRoles = "CREATE USER"
	}
	_, err := server.Admin.ExecContext(ctx, strings.Join([]string{
		fmt.Sprintf("CREATE USER app IDENTIFIED BY '%s'", password),
		"CREATE ROLE tenant_admin",
		"GRANT ALL ON `tenant\\_%`.* TO tenant_admin WITH GRANT OPTION",
		"GRANT " + makeRoles + " ON *.* TO tenant_admin",
		"GRANT tenant_admin TO app",
	}, ";"))
	return err
}
