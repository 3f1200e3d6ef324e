function __netplace_offers
    set -l typed (commandline -ct)
    netplace complete --format text -- (commandline -opc)[2..] "$typed" 2>/dev/null
end
complete -c netplace -a '(__netplace_offers)'
complete -c netplace -f -n 'count (__netplace_offers) >/dev/null'
