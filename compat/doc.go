// Package compat holds the recipes of docs/recipes.md, and tests them with the
// real tools on real servers. It is a module of its own, so that those tools stay
// out of the dependencies of Caelus's users. Copy a recipe rather than import it.
package compat
