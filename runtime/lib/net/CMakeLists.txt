add_library(dartio_net STATIC
  acceptor.c admission.c cache_link.c channel.c contact.c contact_lock.c dial.c handshake.c ip.c
  link_options.c relay_secret.c route_dialer.c route_map.c route_map_parse.c sender.c socket.c
  striped_receiver.c striped_sender.c succession.c tcp_tuning.c tls.c unix_socket.c)
target_link_libraries(dartio_net PUBLIC dartio_base PRIVATE OpenSSL::SSL OpenSSL::Crypto)
