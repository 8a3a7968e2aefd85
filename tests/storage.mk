toolchain: /usr/sbin/pgbouncer

/usr/sbin/pgbouncer:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 apt-get install -qq --no-install-recommends pgbouncer
