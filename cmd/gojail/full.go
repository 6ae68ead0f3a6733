//go:build !lean

package main

import (
	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/image"
	"github.com/gojail/gojail/internal/front/mcp"
	"github.com/gojail/gojail/internal/front/options"
)

func imageCommand() (*pflag.FlagSet, action) { return options.NewFlagSet(image.Usage), image.Main }

func mcpCommand() (*pflag.FlagSet, action) { return mcp.Command(currentVersion()) }
