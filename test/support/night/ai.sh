#!/usr/bin/env bash
# A stand-in for claude and pi, by the name that it is called. It is the author of a unit, or its reviewer.
# shellcheck disable=SC2154
cat >/dev/null
tool=${0##*/} name=${task:-$unit} session=11111111-1111-1111-1111-111111111111 error=
case $name in tick | byhand) name=$name-$message_id ;; esac
if [ "$tool" = pi ]; then
  echo '{"type":"session","id":"'$session'"}'
else
  echo '{"type":"system","subtype":"init","session_id":"'$session'","model":"m","apiKeySource":"none"}'
fi
if [[ ${*,,} == *read,grep* ]]; then
  verdict=PASS
  if [ -e "bad/$name.sloppy" ]; then verdict=FAIL; fi
  echo "REVIEW-$verdict $name $message_id by $DECREE_RUNNER_PID" >>"$HOME/night/trace"
else
  # In the checkout, a change to decree's files is the AI's only if its stream names them.
  if [ "$tool" = claude ]; then
    echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"Bash","input":{"command":"unit; echo >>guarded"}}]}}'
  else
    echo '{"type":"tool_execution_start","toolCallId":"1","toolName":"bash","args":{"command":"unit; echo >>guarded"}}'
  fi
  unit "$name" >&2
  case $? in
    0) verdict=PASS ;;
    75) error="You have hit your usage limit." ;;
    76) error="Not logged in · Please run /login" ;;
    77) verdict=BLOCKED ;;
    *) verdict=FAIL ;;
  esac
fi
text="About $name.\\nVERDICT: $verdict"
if [ "$tool" = pi ]; then
  # The fallback has no limits, so to it such a try is a plain failure.
  [ -z "$error" ] || text="VERDICT: FAIL"
  echo '{"type":"message_end","message":{"role":"assistant","stopReason":"stop","content":[{"type":"text","text":"'"$text"'"}]}}'
  echo '{"type":"agent_settled"}'
  exit 0
fi
result='"type":"result","subtype":"success","session_id":"'$session'","total_cost_usd":0.01'
if [ -z "$error" ]; then
  echo '{'"$result"',"is_error":false,"result":"'"$text"'"}'
  exit 0
fi
if [[ $error == *limit* ]]; then
  # decree gives a time on a whole minute another minute.
  reset=$(($(date +%s) + 1))
  [ $((reset % 60)) != 0 ] || reset=$((reset + 1))
  echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'$reset'}}'
  result+=',"api_error":"usage_limit_reached"'
fi
echo '{'"$result"',"is_error":true,"result":"'"$error"'"}'
exit 1
