package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/caelus/caelus/internal/cli"
	"github.com/caelus/caelus/internal/scaffold"
)

type initCommand struct {
	Addrs        []string      `arg:"" name:"address" help:"Each server, as host, host:port or the path of a Unix socket."`
	Schemas      []string      `required:"" placeholder:"PATTERN" help:"The schemas to look for, such as 'orders_*' or 'orders_{0..7}'. May be repeated."`
	As           string        `enum:"auto,shards,tenants" default:"auto" placeholder:"KIND" help:"List the schemas as numbered shards, or admit tenants by their pattern; auto goes by their names (default: ${default})."`
	User         string        `required:"" short:"u" placeholder:"NAME" help:"The account that the service uses."`
	PasswordEnv  string        `default:"DB_PASSWORD" placeholder:"VAR" help:"The environment variable that holds the password (default: ${default})."`
	PasswordFile string        `placeholder:"FILE" help:"A file that holds the password, in place of the variable."`
	Params       string        `placeholder:"QUERY" help:"The DSN's parameters, such as 'parseTime=true&tls=true'."`
	SchemaRole   string        `placeholder:"NAME" help:"Each schema's role, such as 'rw_{schema}', if the account has its rights through roles."`
	AdminRole    string        `placeholder:"NAME" help:"The role that can list the schemas; it goes with --schema-role."`
	Instances    instanceCount `default:"1" placeholder:"N" help:"Fit the settings to N copies of the service (default: ${default})."`
	Output       string        `short:"o" default:"caelus.yaml" placeholder:"FILE" help:"The file to create, or - for standard output (default: ${default})."`
}

const standardOutput = "-"

// Help is the command's long description.
func (*initCommand) Help() string {
	return "Finds the schemas on each server, numbers them as shards or admits them as tenants, and fits the settings to the servers' limits. " +
		"It never overwrites a file, and never writes a password.\n\n" +
		"  caelus init --user app --schemas 'orders_*' db1:3306 db2:3306"
}

// Run writes the file.
func (c *initCommand) Run(ctx context.Context, con *cli.Console) error {
	var addrs []string
	for _, list := range c.Addrs {
		addrs = append(addrs, strings.FieldsFunc(list, func(r rune) bool { return r == ',' })...)
	}
	survey, err := scaffold.New(scaffold.Request{
		Addrs: addrs, Schemas: c.Schemas, Layout: scaffold.Layout(c.As), Instances: int(c.Instances),
		User: c.User, PasswordEnv: c.PasswordEnv, PasswordFile: c.PasswordFile, Params: c.Params,
		SchemaRole: c.SchemaRole, AdminRole: c.AdminRole,
	})
	if err != nil {
		return cli.Usage(err)
	}
	if _, err := os.Lstat(c.Output); err == nil && c.Output != standardOutput {
		return c.errExists() // before the wait for the servers
	}
	draft, err := survey.Draft(ctx, serverProgress(con, len(addrs)))
	if err != nil {
		return err
	}
	for _, warning := range draft.Warnings {
		con.Note("warning: %s", warning)
	}
	if offer := draft.Offer(); offer != "" && c.As == string(scaffold.Auto) {
		con.Note("note: %s", offer)
	}
	if c.Output == standardOutput {
		_, err := io.WriteString(con.Out, draft.Text())
		return err
	}
	if err := c.create(draft.Text()); err != nil {
		return err
	}
	_, err = fmt.Fprintf(con.Out, "Wrote %s (%s). Look it over, then run caelus check on it.\n", c.Output, draft.Summary())
	return err
}

func (c *initCommand) errExists() error {
	return fmt.Errorf("%s already exists; move it away, or name another file with --output", c.Output)
}

// create leaves either the whole file or none.
func (c *initCommand) create(text string) error {
	file, err := os.OpenFile(c.Output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return c.errExists()
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(c.Output))
	}
	return nil
}
