! Makes the mistake that its argument names, on 2 ranks. The comment on that line is what the report must say of it.
program mistakes
  use decomp_2d
  use mdmp
  implicit none
  type(mdmp_comm) :: comm
  type(mdmp_layout) :: layout
  type(decomp_info) :: unmade
  character(16) :: mistake
  integer :: n, rows = 2, columns = 1
  real :: x(2, 2) = 0, u(4, 2, 4) = 0, v(2, 4, 4) = 0
  call get_command_argument(1, mistake)
  call mdmp_init(comm)
  call decomp_2d_init(4, 4, 4, rows, columns)
  call mdmp_send(comm, x, 1 - mdmp_rank(comm))
  if (mistake == 'type') call mdmp_recv(comm, n, 1 - mdmp_rank(comm)) ! mistakes.f90:15
  if (mistake == 'constructor') call mdmp_layout_new(comm, [4, 4], layout, parts=[3, 1]) ! do not multiply
  if (mistake == 'pencil') call transpose_x_to_y(u, v(:, :, :3)) ! 24
  if (mistake == 'precision') call transpose_x_to_y(real(u, kind(0d0)), v) ! needs double
  if (mistake == 'unmade') call transpose_x_to_y(u, v, unmade) ! never initialised
  call mdmp_recv(comm, x, 1 - mdmp_rank(comm))
  call decomp_2d_finalize()
  call mdmp_finalize()
end program
