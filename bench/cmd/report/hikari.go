package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Where Debian's libhikaricp-java puts the pool and its logger.
const (
	hikariJar = "/usr/share/java/HikariCP-[0-9]*.jar"
	slf4jJars = "/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"
)

// A hikari is HikariBench.java, compiled.
type hikari struct{ classPath, version string }

// buildHikari returns nil if this optional peer is not installed.
func buildHikari(ctx context.Context, dir string) (*hikari, error) {
	jars, _ := filepath.Glob(hikariJar) // it fails only for a bad pattern
	if _, err := exec.LookPath("javac"); err != nil || jars == nil {
		log.Print("HikariCP is skipped: it needs Debian's default-jdk-headless and libhikaricp-java")
		return nil, nil
	}
	h := &hikari{classPath: dir + ":" + jars[0] + ":" + slf4jJars}
	if _, err := output(ctx, "javac", "-cp", h.classPath, "-d", dir, "HikariBench.java"); err != nil {
		return nil, err
	}
	java, err := output(ctx, "java", "--version")
	java, _, _ = strings.Cut(java, "\n")
	h.version = strings.TrimSuffix(filepath.Base(jars[0]), ".jar") + " on " + java
	return h, err
}

// join returns the results in a round's output together with HikariCP's for the same cases.
func (h *hikari) join(ctx context.Context, round string, cases []string, window time.Duration) (results, error) {
	out, err := output(ctx, "java", append([]string{"-cp", h.classPath, "HikariBench", fmt.Sprint(window.Milliseconds())}, cases...)...)
	if err != nil {
		return nil, err
	}
	return parseResults("hikari: " + h.version + "\n" + round + out)
}
