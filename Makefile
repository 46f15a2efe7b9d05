# make demo         compare Caelus with a pool per schema; flags go in ARGS="--hosts 32 --schemas 4"
# make demo-fleet   show processes sharing a budget through etcd, and a tenant moving
# make test         run every test on MariaDB, and again on MySQL if CAELUS_MYSQLD names a mysqld
# make test-quick   run the tests that matter most while editing, on one kind of server; flags go in ARGS="-run Pause"
# make test-matrix  run the core tests on every supported server, cluster and proxy; VITESS=1 adds Vitess
# make test-install check that both modules and their commands install from the git URL
# make lint         run go vet and golangci-lint on every module
# make bench        run the benchmarks and print their report; flags go in ARGS

GOLANGCI_LINT ?= golangci-lint

# The linter caches findings with their paths. Shared between checkouts, the cache reports another one's files.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/.lint-cache

MODULES := . $(patsubst %/go.mod,%,$(wildcard */go.mod))

# Most packages start real servers, so few of them run at once.
GO_TEST := "$(CURDIR)/scripts/with-tools.sh" go test -race -count=1 -p 2 -timeout 30m ./...

# These spend their time on soaks, browsers and subprocesses.
SLOW_PACKAGES := test/chaos|caelushttp|cmd/caelus|internal/demo|internal/testdb

# Runs a command in every module, and fails at the end if it failed in any.
in_each_module = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done; exit $$status

.PHONY: demo demo-fleet test test-quick test-mariadb test-mysql test-matrix test-install lint bench server mariadb mariadb-dump galera haproxy chromium
.NOTPARALLEL:

demo: server
	scripts/build.sh
	bin/caelus demo $(ARGS)

demo-fleet: server
	scripts/build.sh caelus-fleet
	scripts/with-tools.sh bin/caelus-fleet demo

test: test-mariadb $(if $(CAELUS_MYSQLD),test-mysql)

test-mariadb: mariadb mariadb-dump chromium
	@echo "Testing on MariaDB"
	@$(call in_each_module,CAELUS_MYSQLD= $(GO_TEST))

test-mysql: chromium
	@echo "Testing on MySQL: $${CAELUS_MYSQLD:?set it to the path of mysqld}"
	@$(call in_each_module,$(GO_TEST))

test-quick: server
	scripts/with-tools.sh go test -short $(ARGS) $$(go list ./... | grep -Ev '/($(SLOW_PACKAGES))$$')

test-matrix: mariadb galera haproxy
	@scripts/matrix.sh

test-install:
	@scripts/check-install.sh

lint:
	@command -v "$(GOLANGCI_LINT)" >/dev/null || { echo "$(GOLANGCI_LINT) was not found: install golangci-lint 2" >&2; exit 1; }
	@$(call in_each_module,echo "Linting $$module" && go vet ./... && "$(GOLANGCI_LINT)" run --allow-parallel-runners ./...)

bench: mariadb
	cd bench && go run ./cmd/report $(ARGS)

server: $(if $(CAELUS_MYSQLD),,mariadb mariadb-dump)

mariadb mariadb-dump galera haproxy chromium:
	@scripts/install.sh $@
