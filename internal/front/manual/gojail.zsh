#compdef gojail
# Completion of gojail for zsh. To load it, after compinit: source <(gojail completion zsh)
_gojail() {
	local program=${words[1]/#\~/$HOME}
	local -a answer offers
	answer=("${(@f)$(${(Q)program} completion --words -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
	compset -P '--[^=]#='
	case $answer[1] in
	files) _files ;;
	directories) _files -/ ;;
	programs) _command_names -e ;;
	words)
		offers=("${(@)${(@)answer[2,-1]%$'\t'}/$'\t'/:}")
		_describe gojail offers
		;;
	esac
}

if [[ $funcstack[1] == _gojail ]]; then
	_gojail "$@"
else
	compdef _gojail gojail
fi
