# Completion of gojail for bash. To load it: source <(gojail completion bash)
_gojail() {
	local line=${COMP_LINE:0:COMP_POINT} current=$2 words kind word
	# COMP_WORDS is also split at = and :
	read -ra words <<<"$line"
	[[ $line == *[^\\][[:space:]] ]] && words+=("")
	COMPREPLY=()
	{
		read -r kind
		case $kind in
		files) compopt -o default ;;
		directories) compopt -o dirnames ;;
		programs) mapfile -t COMPREPLY < <(compgen -c -- "$current") ;;
		words)
			while IFS=$'\t' read -r word _; do
				[[ $word == "$current"* ]] && COMPREPLY+=("$word")
			done
			;;
		esac
	} < <("${1/#\~/$HOME}" completion --words -- "${words[@]:1}" 2>/dev/null)
	return 0
}
complete -F _gojail gojail
