package caelus_test

import (
	"crypto/tls"
	"database/sql"
	"fmt"
	"log"

	"github.com/go-sql-driver/mysql"

	"github.com/caelus/caelus"
)

func ExampleNewConnector() {
	cfg := mysql.NewConfig()
	cfg.User, cfg.Addr, cfg.TLS = "app", "db1.invalid:3306", &tls.Config{MinVersion: tls.VersionTLS13}
	cfg.Params = map[string]string{"pool_max_conns": "8"}

	handles := map[string]*sql.DB{}
	for _, tenant := range []string{"tenant_1", "tenant_2"} {
		cfg.DBName = tenant
		connector, err := caelus.NewConnector(cfg)
		if err != nil {
			log.Fatal(err)
		}
		handles[tenant] = sql.OpenDB(connector)
	}
	fmt.Println(len(handles), "handles share", len(caelus.DropIns().Stats().Servers), "pool")
	for _, db := range handles {
		db.Close()
	}
	// Output: 2 handles share 1 pool
}
