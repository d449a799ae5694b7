# Runs after a login shell's start-up files. /etc/profile usually replaces PATH with the system's
# folders. The sandbox's PATH takes their place here, so what other files put around them stays.
if [[ :$PATH: != *":$GLOVEBOX_PATH:"* && :$PATH: =~ (:(/usr(/local)?)?/(s?bin|games))+: ]]; then
	PATH=:$PATH:
	PATH=${PATH%%"$BASH_REMATCH"*}:$GLOVEBOX_PATH:${PATH#*"$BASH_REMATCH"}
	PATH=${PATH:1:${#PATH}-2}
fi
if [[ $- == *i* ]]; then
	PROMPT_COMMAND=${PROMPT_COMMAND/'eval "$GLOVEBOX_LOGIN"'/:}
fi
unset GLOVEBOX_LOGIN GLOVEBOX_PATH
