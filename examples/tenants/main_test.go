package main

func Example() {
	main()
	// Output:
	// Signed up: [tenant_acme tenant_globex]
	// The next request reads "Call back on Monday", logged for user 42
	// tenant_globex asks for the notes of tenant_acme: the server refuses, with error 1142
	// Migrated 1 of 2 tenants in the background
	// Migrated 2 of 2 tenants in the background
	// Moved tenant_acme to db2 during 200 writes: 200 stored, 200 logged
	// Deleted tenant_globex; its next request finds no such tenant: true
}
